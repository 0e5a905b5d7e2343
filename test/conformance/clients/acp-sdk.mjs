// Every method of the official ACP client, on one transport.
//
//   acp-sdk.mjs http|ws
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import * as acp from '@agentclientprotocol/sdk';
import { createHttpStream } from '@agentclientprotocol/sdk/experimental/http-client';
import { createWebSocketStream } from '@agentclientprotocol/sdk/experimental/ws-client';
import { WebSocket } from 'ws';
import { waitUntil, flushAndExit, buildPrompt, runStep, token, transport, url, workspace as cwd } from './transcript.mjs';

const { agent: methods, client: callbacks } = acp.methods;
/** @type {any[]} */
const updates = [];
const joinTextSince = (from = 0) =>
  updates.slice(from).filter((update) => update.sessionUpdate === 'agent_message_chunk').map((update) => update.content.text).join('');

const options = ['Postgres', 'SQLite'].map((label) => ({ label, description: 'A database' }));
const questions = [{ header: 'Database', question: 'Which database?', multiSelect: false, options }];

function connect() {
  const headers = { Authorization: `Bearer ${token}` };
  const stream = transport === 'http'
    ? createHttpStream(`${url}/acp`, { headers })
    : createWebSocketStream(`${url.replace('http', 'ws')}/acp`, { headers, WebSocket });
  return acp
    .client({ name: 'conformance' })
    .onNotification(callbacks.session.update, ({ params }) => void updates.push(params.update))
    .onRequest(callbacks.session.requestPermission, ({ params }) => (
      { outcome: { outcome: 'selected', optionId: params.options.find(({ name }) => name === 'SQLite')?.optionId ?? 'proceed_once' } }))
    .onRequest(callbacks.elicitation.create, () => ({ action: 'accept', content: { q0: 'Postgres' } }))
    .onRequest(callbacks.fs.readTextFile, () => ({ content: 'from the editor' }))
    .connect(stream);
}

let connection = connect();
/** @type {(method: string, params: object) => Promise<any>} */
const request = (method, params) => connection.agent.request(method, params);
/** @type {(name: string, method: string, params: object, members?: object) => Promise<any>} */
const expectResult = (name, method, params, members = {}) => runStep(name, () => request(method, params), (result) => assert.partialDeepStrictEqual(result, members));
/** @type {(name: string, method: string, params: object, code: number) => Promise<void>} */
const expectRejection = (name, method, params, code) => runStep(name, () => assert.rejects(request(method, params), { code }));

const initializeParams = { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: { fs: { readTextFile: true } } };
await expectResult('initialize', methods.initialize, initializeParams, {
  protocolVersion: 1,
  agentCapabilities: { loadSession: true, promptCapabilities: { image: true }, sessionCapabilities: { list: {}, resume: {}, close: {}, delete: {}, title: {} } },
});
const { sessionId } = await expectResult('new', methods.session.new, { cwd, mcpServers: [] }, { modes: { currentModeId: 'default' } });

/** @type {(name: string, text: string, answer: RegExp) => Promise<unknown>} */
const runTurn = (name, text, answer) => runStep(name, async () => {
  const from = updates.length;
  const { stopReason } = await request(methods.session.prompt, { sessionId, ...buildPrompt(text) });
  assert.equal(stopReason, 'end_turn');
  assert.match(joinTextSince(from), answer);
});
await runTurn('prompt', '@stream 3 0', /^w0 w1 w2 $/);
await runTurn('permission', `@write ${cwd}/allowed.md yes`, /tool said/);
await runStep('permitted write', async () => assert.match(readFileSync(`${cwd}/allowed.md`, 'utf8'), /yes/));
await runTurn('files stay in the workspace', `@read ${cwd}/src/windows.txt`, /three/);
await runStep('cancel', async () => {
  const from = updates.length;
  const answer = request(methods.session.prompt, { sessionId, ...buildPrompt('@stream 600 100') });
  await waitUntil(() => joinTextSince(from));
  await connection.agent.notify(methods.session.cancel, { sessionId });
  assert.equal((await answer).stopReason, 'cancelled');
});
await expectResult('set mode', methods.session.setMode, { sessionId, modeId: 'plan' });
await expectResult('set option', methods.session.setConfigOption, { sessionId, configId: 'mode', value: 'yolo' }, { configOptions: [{ id: 'mode', currentValue: 'yolo' }] });
await expectRejection('set unknown mode', methods.session.setMode, { sessionId, modeId: 'wild' }, -32602);
await expectResult('set title', methods.session.setTitle, { sessionId, title: ' Mine ' }, { title: 'Mine' });
await expectResult('list', methods.session.list, { cwd }, { sessions: [{ sessionId, cwd, title: 'Mine' }] });
await expectResult('extension', '_qwen/file/stat', { path: 'src' }, { type: 'directory' });
await expectRejection("agent's control method", 'qwen/control/session/close', { sessionId }, -32601);
await expectRejection('unknown method', '_example/none', { sessionId }, -32601);
await runStep('1,000 calls', async () => {
  for (let i = 0; i < 1000; i++) await request('_qwen/session/heartbeat', { sessionId });
});

connection.close();
connection = connect();
await expectResult('initialize with forwarding', methods.initialize, { ...initializeParams, _meta: { qwen: { forward: true } } });
await runStep('load', async () => {
  const from = updates.length;
  const { modes } = await request(methods.session.load, { sessionId, cwd, mcpServers: [] });
  assert.match(joinTextSince(from), /^w0 w1 w2 tool said/);
  assert.equal(modes.currentModeId, 'yolo');
});
await runTurn('files from the client', `@read ${cwd}/.gitignore`, /from the editor/);
await expectResult('close', methods.session.close, { sessionId });
await expectResult('resume', methods.session.resume, { sessionId, cwd });
await runTurn('memory after resume', '@history', /@stream 3 0/);
await expectRejection('load unknown session', methods.session.load, { sessionId: '11111111-2222-4333-8444-555555555555', cwd, mcpServers: [] }, -32002);
await runTurn('question as permission options', `@tool ask_user_question ${JSON.stringify({ questions })}`, /Database\*\*: SQLite/);

connection.close();
connection = connect();
await expectResult('initialize with forms', methods.initialize, { ...initializeParams, clientCapabilities: { elicitation: { form: {} } } });
await expectResult('resume with forms', methods.session.resume, { sessionId, cwd });
await runTurn('question as a form', `@tool ask_user_question ${JSON.stringify({ questions })}`, /Database\*\*: Postgres/);
await expectResult('delete', methods.session.delete, { sessionId });
await expectRejection('load deleted session', methods.session.load, { sessionId, cwd, mcpServers: [] }, -32002);
await expectResult('authenticate', methods.authenticate, { methodId: 'openai' });
await expectResult('logout', methods.logout, {});
await flushAndExit();
