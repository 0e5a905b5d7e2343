// The Qwen SDK picks its transport, and loses its connection in the middle of a turn.
//
//   qwen-reconnect.mjs acp-ws|rest      names the transport that it falls back to
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { DaemonClient } from '@qwen-code/sdk';
import { AutoReconnectTransport, negotiateTransport } from '@qwen-code/sdk/daemon/transports';
import { waitUntil, flushAndExit, buildPrompt, runStep, token, transport, url, workspace } from './transcript.mjs';

/** @type {import('node:net').Socket[]} */
const sockets = [];
const proxy = createServer((clientSocket) => {
  const serverSocket = connect(Number(new URL(url).port), '127.0.0.1');
  sockets.push(clientSocket.on('error', () => {}), serverSocket.on('error', () => {}));
  clientSocket.pipe(serverSocket).pipe(clientSocket);
}).listen(0, '127.0.0.1');
await once(proxy, 'listening');
const baseUrl = `http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (proxy.address()).port}`;

const negotiate = () => negotiateTransport(baseUrl, token);
const initial = await negotiate();
await runStep('negotiate', async () => initial.type, (type) => assert.equal(type, 'acp-ws'));

const reconnecting = new AutoReconnectTransport({ baseUrl, token, initial, factory: transport === 'rest' ? undefined : negotiate });
const client = new DaemonClient({ baseUrl, token, transport: reconnecting });
const direct = new DaemonClient({ baseUrl: url, token });
const { sessionId } = await client.createOrAttachSession({ approvalMode: 'yolo' });
const [runs, gate] = [`${workspace}/runs-${transport}`, `${workspace}/gate-${transport}`];

await runStep('prompt across a disconnect', async () => {
  const answer = client.prompt(sessionId, buildPrompt(`@shell echo run >> ${runs}; until test -e ${gate}; do sleep 0.1; done`));
  await waitUntil(() => existsSync(runs));
  for (const socket of sockets.splice(0)) socket.destroy();
  await waitUntil(() => sockets.length > 0 && reconnecting.connected && reconnecting.type === transport);
  await client.heartbeat(sessionId);
  writeFileSync(gate, '');
  const { stopReason } = await answer;
  await direct.prompt(sessionId, buildPrompt('@pong')); // A second run would come before this one.
  return [stopReason, readFileSync(runs, 'utf8')];
}, (outcome) => assert.deepEqual(outcome, ['end_turn', 'run\n']));
await flushAndExit();
