// Every operation that the Qwen SDK can reach, on one transport.
//
//   qwen-sdk.mjs rest|acp-http|acp-ws [login]
import { DaemonClient } from '@qwen-code/sdk';
import { AcpHttpTransport, AcpWsTransport, RestSseTransport } from '@qwen-code/sdk/daemon/transports';
import { testSessions } from './qwen-sessions.mjs';
import { testConfiguration, testFiles, testLogin, testStatus } from './qwen-workspace.mjs';
import { flushAndExit, token, transport, url } from './transcript.mjs';

function connect() {
  if (transport === 'rest') return new RestSseTransport(url, token, fetch);
  if (transport === 'acp-http') return new AcpHttpTransport(url, token, fetch);
  return new AcpWsTransport(`${url.replace('http', 'ws')}/acp`, token);
}

const client = new DaemonClient({ baseUrl: url, token, transport: connect() });
await testFiles(client);
await testSessions(client, async (events) => {
  await testStatus(client);
  await testConfiguration(client, events);
});
if (process.argv[3] === 'login') await testLogin(client);
await flushAndExit();
