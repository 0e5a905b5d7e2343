// The official ACP client, unmodified, driven through standard input.
//
//   editor.mjs http|ws URL [SESSION]     with the token in QWEN_SERVER_TOKEN
//   editor.mjs stdio COMMAND...
//
// Each input line is a prompt, except that "allow" answers the oldest open
// permission request. Each output line is a JSON object that reports what the
// client saw: a `kind` and a `text`.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { Readable, Writable } from 'node:stream';
import * as acp from '@agentclientprotocol/sdk';
import { createHttpStream } from '@agentclientprotocol/sdk/experimental/http-client';
import { createWebSocketStream } from '@agentclientprotocol/sdk/experimental/ws-client';
import { WebSocket } from 'ws';

const [transport, target, ...rest] = process.argv.slice(2);
const cwd = process.cwd();

/** @type {(kind: string, text?: string) => void} */
const report = (kind, text = '') => console.log(JSON.stringify({ kind, text }));

function openStream() {
  const headers = { Authorization: `Bearer ${process.env.QWEN_SERVER_TOKEN}` };
  if (transport === 'http') return createHttpStream(`${target}/acp`, { headers });
  if (transport === 'ws') return createWebSocketStream(`${target.replace('http', 'ws')}/acp`, { headers, WebSocket });
  const child = spawn(target, rest, { stdio: ['pipe', 'pipe', 'inherit'] });
  return acp.ndJsonStream(Writable.toWeb(child.stdin), /** @type {ReadableStream} */ (Readable.toWeb(child.stdout)));
}

/** @type {(() => void)[]} */
const openRequests = [];

const { agent } = acp
  .client({ name: 'e2e-editor' })
  .onNotification(acp.methods.client.session.update, ({ params }) => {
    const update = /** @type {{sessionUpdate: string, status?: string, content?: {text?: string}}} */ (params.update);
    report(update.sessionUpdate, update.content?.text ?? update.status);
  })
  .onRequest(acp.methods.client.session.requestPermission, async ({ params }) => {
    report('permission');
    await new Promise((allow) => openRequests.push(() => allow(null)));
    const optionId = params.options.find((option) => option.kind === 'allow_once')?.optionId ?? '';
    return { outcome: { outcome: 'selected', optionId } };
  })
  .connect(openStream());

async function openSession() {
  const [sessionId] = transport === 'stdio' ? [] : rest;
  if (!sessionId) return (await agent.request(acp.methods.agent.session.new, { cwd, mcpServers: [] })).sessionId;
  await agent.request(acp.methods.agent.session.load, { sessionId, cwd, mcpServers: [] });
  return sessionId;
}

await agent.request(acp.methods.agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} });
const sessionId = await openSession();
report('session', sessionId);

for await (const text of createInterface({ input: process.stdin })) {
  if (text === 'allow') {
    openRequests.shift()?.();
    continue;
  }
  agent.request(acp.methods.agent.session.prompt, { sessionId, prompt: [{ type: 'text', text }] }).then(
    ({ stopReason }) => report('reply', stopReason),
    (error) => report('reply', `error: ${error.message}`),
  );
}
process.exit(0);
