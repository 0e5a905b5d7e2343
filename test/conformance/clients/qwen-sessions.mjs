// The Qwen SDK's steps for a session's lifecycle.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { DaemonSessionClient } from '@qwen-code/sdk';
import { expectResult, overREST, expectRejection, runRESTOnlyStep, unmapped } from './qwen-steps.mjs';
import { waitUntil, buildPrompt, runStep, transport, workspace } from './transcript.mjs';

/** @import {Client, Event} from './qwen-steps.mjs' */

const chosenId = '0b5e1c1e-7a55-4d0b-9d7e-3f1f4a6c2b10';
const unknownId = '11111111-2222-4333-8444-555555555555';

/**
 * Returns an array to which the events of stream are appended as they arrive.
 * @param {AsyncIterable<Event>} stream
 */
function collectEvents(stream) {
  /** @type {Event[]} */
  const events = [];
  (async () => {
    for await (const event of stream) events.push(event);
  })().catch((error) => events.push({ type: 'stream failed', data: String(error) }));
  return events;
}

/** The SDK shapes an update in one way on REST, and in another on /acp. */
const getUpdate = (/** @type {Event} */ { data }) => data?.update ?? data ?? {};

/** @param {Event[]} events */
const joinText = (events, kind = 'agent_message_chunk') =>
  events.map(getUpdate).filter((update) => update.sessionUpdate === kind).map((update) => update.content.text).join('');

/**
 * @param {Client} client
 * @param {(events: Event[]) => Promise<void>} whileOpen
 */
export async function testSessions(client, whileOpen) {
  const created = await expectResult('create session', () => client.createOrAttachSession({ workspaceCwd: workspace }), { attached: false, workspaceCwd: workspace });
  if (overREST) await expectResult('join session', () => client.createOrAttachSession({}), { attached: true, sessionId: created.sessionId });
  await expectRejection('create session in relative directory', () => client.createOrAttachSession({ workspaceCwd: 'src' }), 400, 'invalid_params');
  const session = new DaemonSessionClient({ client, session: created, lastEventId: 0 });
  const events = collectEvents(session.events());

  await testTurns(client, session, events);
  await testSettings(client, session);
  await whileOpen(events);
  await runStep('1,000 calls', async () => {
    for (let i = 0; i < 1000; i++) assert.equal((await session.heartbeat()).sessionId, session.sessionId);
  });
  await testRestore(client, session, events);
}

/**
 * @param {Client} client
 * @param {DaemonSessionClient} session
 * @param {Event[]} events
 */
async function testTurns(client, session, events) {
  /** @type {(from: number, ...types: string[]) => Promise<Event>} */
  const waitForEvent = (from, ...types) => waitUntil(() => events.slice(from).find(({ type }) => types.includes(type)));
  /** @param {string} text */
  async function runTurn(text, during = async (/** @type {number} */ _from) => ({})) {
    const from = events.length;
    const [{ stopReason }, seen] = await Promise.all([session.prompt(buildPrompt(text)), during(from)]);
    const end = await waitForEvent(from, 'turn_complete');
    return { stopReason, end: end.data, agentText: joinText(events.slice(from)), userText: joinText(events.slice(from), 'user_message_chunk'), ...seen };
  }
  /** @param {(requestId: string) => Promise<boolean>} vote */
  const createVoter = (vote) => async (/** @type {number} */ from) => {
    const { data } = await waitForEvent(from, 'permission_request', 'request_permission');
    const requestId = data.requestId ?? data._meta.qwen.requestId;
    const status = overREST ? await client.sessionStatus(session.sessionId) : undefined;
    const votes = [await vote(requestId), await vote(requestId)];
    return { options: data.options, status, votes, resolved: (await waitForEvent(from, 'permission_resolved')).data };
  };

  await expectResult('prompt', () => runTurn('@stream 3 0'), { stopReason: 'end_turn', agentText: 'w0 w1 w2 ', userText: '@stream 3 0' });
  const allow = createVoter((id) => session.respondToSessionPermission(id, { outcome: { outcome: 'selected', optionId: 'proceed_once' } }));
  await runStep('allow', () => runTurn(`@write ${workspace}/allowed.md yes`, allow), ({ votes }) =>
    assert.deepEqual([votes, readFileSync(`${workspace}/allowed.md`, 'utf8').trim()], [[true, false], 'yes']));
  const deny = createVoter((id) => session.respondToPermission(id, { outcome: { outcome: 'cancelled' } }));
  await runStep('deny', () => runTurn(`@write ${workspace}/denied.md no`, deny), ({ votes }) =>
    assert.deepEqual([votes, existsSync(`${workspace}/denied.md`)], [[true, false], false]));
  const questions = [{ question: 'Which?', header: 'Pick', options: [{ label: 'Left', description: 'a' }, { label: 'Right', description: 'b' }] }];
  const answer = createVoter((id) => session.respondToPermission(id, { outcome: { outcome: 'selected', optionId: 'proceed_once' }, answers: { 0: 'Right' } }));
  await runStep('answer', () => runTurn(`@tool ask_user_question ${JSON.stringify({ questions })}`, answer), ({ agentText }) => assert.match(agentText, /Right/));
  const cancel = async (/** @type {number} */ from) => {
    await waitUntil(() => joinText(events.slice(from)));
    await session.cancel();
    return { agentText: undefined };
  };
  await expectResult('cancel', () => runTurn('@stream 600 100', cancel), { stopReason: 'cancelled' });
  await expectRejection('empty prompt', () => client.prompt(session.sessionId, { prompt: [] }), 400, 'invalid_params');
  await expectRejection('prompt in unknown session', () => client.prompt(unknownId, buildPrompt('@pong')), 404, 'session_not_found');
}

/**
 * @param {Client} client
 * @param {DaemonSessionClient} session
 */
async function testSettings(client, session) {
  const { sessionId } = session;
  await expectResult('heartbeat', () => session.heartbeat(), { sessionId });
  await expectResult('rename', () => session.updateMetadata({ displayName: 'Née 文' }), { displayName: 'Née 文' });
  await expectRejection('rename with control character', () => session.updateMetadata({ displayName: 'a\u0007' }), 400, 'invalid_metadata');
  const context = await expectResult('context', () => session.context(), { sessionId, workspaceCwd: workspace, state: { modes: { currentModeId: 'default' } } });
  await runStep('set model', () => session.setModel(/** @type {any} */ (context.state.models).currentModelId));
  await expectRejection('set unknown model', () => session.setModel('none'), 400, 'invalid_model');
  await expectResult('commands', () => session.supportedCommands(), { availableCommands: [{ name: 'compress' }] });
  await expectResult('tasks', () => session.tasks(), { sessionId });
  await runRESTOnlyStep(unmapped, 'stats', () => session.stats(), { sessionId });
  await runRESTOnlyStep(unmapped, 'status', () => client.sessionStatus(sessionId), { displayName: 'Née 文', hasActivePrompt: false });
  await expectResult('set option', () => client.setSessionConfigOption(sessionId, /** @type {any} */ ('mode'), 'default'), { configOptions: [{ id: 'mode' }] });
  await runRESTOnlyStep(unmapped, 'set mode', () => client.setSessionApprovalMode(sessionId, 'plan'), { mode: 'plan', previous: 'default' });
  if (!overREST) return;
  await expectResult('persist mode', () => client.setSessionApprovalMode(sessionId, 'default', { persist: true }), { persisted: true });
  await expectRejection('set unknown mode', () => client.setSessionApprovalMode(sessionId, /** @type {any} */ ('wild')), 400, 'invalid_approval_mode');
  await expectRejection('unknown client', () => client.heartbeat(sessionId, 'unknown-client'), 400, 'invalid_client_id');
}

/**
 * @param {Client} client
 * @param {DaemonSessionClient} session
 * @param {Event[]} events
 */
async function testRestore(client, session, events) {
  const { sessionId } = session;
  const createChosenSession = () => DaemonSessionClient.createOrAttach(client, { sessionId: chosenId, sessionScope: 'thread' });
  await expectResult('create chosen session', async () => (await createChosenSession()).session, { sessionId: chosenId });
  await expectRejection('create chosen session twice', createChosenSession, 409, 'session_id_conflict');
  await expectResult('prompt with no stream', () => client.prompt(chosenId, buildPrompt('@pong')), { stopReason: 'end_turn' });
  await runStep('failed prompt', () => assert.rejects(client.prompt(chosenId, buildPrompt('@fail 400')), { status: 500, message: /400/ }));
  if (transport !== 'acp-ws') {
    await expectResult('replay', async () => {
      const replay = collectEvents(client.subscribeEvents(chosenId, { lastEventId: 0 }));
      await waitUntil(() => replay.some(({ type }) => type === 'replay_complete'));
      return { agentText: joinText(replay), types: replay.filter((event) => !getUpdate(event).sessionUpdate).map(({ type }) => type) };
    }, { agentText: 'pong', types: ['turn_complete', 'turn_error'] });
  }
  const first = await expectResult('list sessions', () => client.listWorkspaceSessionsPage(workspace, { pageSize: 1 }), { sessions: [{ sessionId: chosenId }] });
  await expectResult('list next page', () => client.listWorkspaceSessionsPage(workspace, { pageSize: 1, cursor: first.nextCursor }), { sessions: [{ sessionId }] });

  await runStep('close', async () => {
    await session.close();
    return (await waitUntil(() => events.find(({ type }) => type === 'session_closed'))).data;
  });
  await expectRejection('heartbeat after close', () => client.heartbeat(sessionId), 404, 'session_not_found');
  await runStep('load', async () => {
    const loaded = await DaemonSessionClient.load(client, sessionId, { workspaceCwd: workspace });
    return { ...loaded.session, state: loaded.state, firstAnswer: joinText(loaded.replaySnapshot.compactedReplay).slice(0, 9) };
  }, (loaded) => assert.partialDeepStrictEqual(loaded, { sessionId, firstAnswer: 'w0 w1 w2 ' }));
  const resumed = await expectResult('resume', () => client.resumeSession(sessionId, { workspaceCwd: workspace }), { sessionId, attached: true });
  await runStep('detach', () => client.detachSession(sessionId, resumed.clientId));
  await runStep('delete', async () => assert.partialDeepStrictEqual(
    await client.deleteSessionsData([sessionId, unknownId]), { removed: [sessionId], notFound: [unknownId], errors: [] }));
  await expectRejection('load unknown session', () => client.loadSession(unknownId, { workspaceCwd: workspace }), 404, 'session_not_found');
}
