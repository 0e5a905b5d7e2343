// The Qwen SDK's steps that need no session of their own.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { expectResult, expectRejection, runRESTOnlyStep, requires204 } from './qwen-steps.mjs';
import { waitUntil, runStep, workspace } from './transcript.mjs';

/** @import {Client, Event} from './qwen-steps.mjs' */

/** @param {string} name */
const readWorkspaceText = (name) => readFileSync(`${workspace}/${name}`, 'utf8');

/** @param {Client} client */
export async function testFiles(client) {
  await expectResult('health', () => client.health(), { status: 'ok' });

  const path = 'src/windows.txt';
  const read = await expectResult('read', () => client.readWorkspaceFile(path), { content: 'one\r\ntwo\r\nthree\r\n', bom: true, lineEnding: 'crlf' });
  const page = await expectResult('read window', () => client.readWorkspaceFile(path, { line: 2, limit: 1 }), { content: 'two\r', hasMore: true });
  await expectResult('read next page', () => client.readWorkspaceFile(path, { cursor: page.nextCursor ?? '' }), { content: 'three\r\n', hasMore: false });
  await expectResult('read start', () => client.readWorkspaceFile(path, { maxBytes: 7 }), { content: 'one\r\ntw', truncated: true });
  await expectResult('read ignored', () => client.readWorkspaceFile('debug.log'), { matchedIgnore: 'file' });
  await expectResult('read bytes', () => client.readWorkspaceFileBytes('image.bin', { offset: 1, maxBytes: 2 }), { contentBase64: 'AQI=' });
  await expectResult('stat', () => client.fileStat(`${workspace}/image.bin`), { path: 'image.bin', type: 'file', sizeBytes: 4 });
  await expectResult('list', () => client.dirList('.'), { entries: [{ name: 'src', kind: 'directory', ignored: false }] });
  await expectResult('glob', () => client.glob('**/*.{txt,log}'), { matches: [path], count: 1 });
  await expectRejection('read missing', () => client.readWorkspaceFile('none'), 404, 'path_not_found');
  await expectRejection('read binary', () => client.readWorkspaceFile('image.bin'), 422, 'binary_file');
  await expectRejection('read outside', () => client.readWorkspaceFile('../outside'), 400, 'path_outside_workspace');
  await expectRejection('read through link', () => client.readWorkspaceFile('escape'), 400, 'symlink_escape');
  await expectRejection('read no path', () => client.readWorkspaceFile(''), 400, 'parse_error');
  await expectRejection('read line 0', () => client.readWorkspaceFile(path, { line: 0 }), 400, 'parse_error');
  await expectRejection('glob upwards', () => client.glob('../*'), 400, 'parse_error');

  const expectedHash = read?.hash ?? 'sha256:';
  const create = () => client.writeWorkspaceFile({ path: 'new.md', content: 'é\n', mode: 'create' });
  await expectResult('create', create, { created: true, sizeBytes: 3 });
  await expectRejection('create twice', create, 409, 'file_already_exists');
  await expectRejection('edit absent text', () => client.editWorkspaceFile({ path, oldText: 'four', newText: '', expectedHash }), 422, 'text_not_found');
  await expectRejection('edit ambiguous text', () => client.editWorkspaceFile({ path, oldText: 'e', newText: '', expectedHash }), 422, 'ambiguous_text_match');
  const edited = await runStep('edit', () => client.editWorkspaceFile({ path, oldText: 'two', newText: '2', expectedHash }), () =>
    assert.equal(readWorkspaceText(path), '\uFEFFone\r\n2\r\nthree\r\n'));
  await expectRejection('replace stale', () => client.writeWorkspaceFile({ path, content: '', mode: 'replace', expectedHash }), 409, 'hash_mismatch');
  await runStep('replace', () => client.writeWorkspaceFile({ path, content: 'a\nb\n', mode: 'replace', expectedHash: edited.hash }), () =>
    assert.equal(readWorkspaceText(path), '\uFEFFa\r\nb\r\n'));
}

/** @param {Client} client */
export async function testStatus(client) {
  const common = { v: 1, workspaceCwd: workspace };
  await expectResult('capabilities', () => client.capabilities(), { ...common, features: ['workspace_file_read'], transports: ['rest', 'acp-http', 'acp-ws'] });
  const connected = async () => {
    const report = await client.workspaceMcp();
    return report.discoveryState === 'completed' && report;
  };
  await expectResult('mcp', () => waitUntil(connected), { ...common, servers: [{ name: 'echo', mcpStatus: 'connected' }] });
  await expectResult('mcp tools', () => client.workspaceMcpTools('echo'), { ...common, tools: [{ serverToolName: 'echo' }] });
  await expectResult('mcp restart', () => client.restartMcpServer('echo'), { serverName: 'echo', entries: [{ restarted: true }] });
  await expectRejection('mcp restart unknown', () => client.restartMcpServer('none'), 404, 'mcp_server_not_found');
  await expectResult('tools', () => client.workspaceTools(), { ...common, tools: [{ name: 'read_file' }] });
  await expectResult('skills', () => client.workspaceSkills(), { ...common, skills: [{ name: 'review' }] });
  await expectResult('providers', () => client.workspaceProviders(), { ...common, current: { authType: 'openai' }, approvalMode: 'default' });
  await expectResult('env', () => client.workspaceEnv(), { ...common, cells: [{ name: 'OPENAI_BASE_URL', present: true }] });
  await expectResult('preflight', () => client.workspacePreflight(), { ...common, cells: [{ kind: 'git', status: 'ok' }, { kind: 'auth', status: 'ok' }] });
  await expectResult('auth status', () => client.getAuthStatus(), { ...common, supportedDeviceFlowProviders: ['qwen-oauth'] });
}

/**
 * @param {Client} client
 * @param {Event[]} events the events of an open session
 */
export async function testConfiguration(client, events) {
  await expectResult('init', () => client.initWorkspace(), { action: 'created', path: `${workspace}/QWEN.md` });
  await runStep('write memory', () => client.writeWorkspaceMemory({ scope: 'workspace', content: '- Use tabs.' }), () =>
    assert.equal(readWorkspaceText('QWEN.md'), '## Qwen Added Memories\n- Use tabs.\n'));
  await expectResult('write global memory', () => client.writeWorkspaceMemory({ scope: 'global', content: 'Be brief.', mode: 'replace' }), { bytesWritten: 9 });
  await expectResult('memory', async () => {
    const memory = await client.workspaceMemory();
    return { ...memory, files: Object.fromEntries(memory.files.map((file) => [file.scope, file])) };
  }, { fileCount: 2 });
  await expectRejection('write memory in unknown scope', () => client.writeWorkspaceMemory({ scope: /** @type {any} */ ('moon'), content: 'x' }), 400, 'invalid_scope');
  await expectRejection('init twice', () => client.initWorkspace(), 409, 'workspace_init_conflict');
  await expectResult('init by force', () => client.initWorkspace({ force: true }), { action: 'overwrote' });

  const reviewer = { name: 'reviewer', description: 'Checks: diffs', systemPrompt: 'Review each diff.', tools: ['glob'], model: 'fast' };
  const create = (changes = {}) => client.createWorkspaceAgent({ ...reviewer, scope: 'workspace', ...changes });
  await expectResult('create subagent', create, { agent: { ...reviewer, level: 'project' } });
  await expectRejection('create subagent twice', create, 409, 'agent_already_exists');
  await expectRejection('create subagent outside', () => create({ name: '../up' }), 422, 'invalid_config');
  await expectRejection('create subagent without description', () => create({ description: '' }), 422, 'invalid_config');
  await expectResult('update subagent', () => client.updateWorkspaceAgent('reviewer', { color: 'red', model: null }), { changed: true, agent: { color: 'red' } });
  await expectRejection('update built-in subagent', () => client.updateWorkspaceAgent('Explore', { color: 'red' }), 403, 'agent_readonly');
  await expectResult('subagent', () => client.getWorkspaceAgent('reviewer'), { systemPrompt: reviewer.systemPrompt });
  await expectResult('subagents', () => client.listWorkspaceAgents(), { agents: [{ name: 'reviewer' }] });
  await runRESTOnlyStep(requires204, 'delete subagent', () => client.deleteWorkspaceAgent('reviewer'));
  await expectRejection('deleted subagent', () => client.getWorkspaceAgent('reviewer'), 404, 'agent_not_found');

  await runStep('disable tool', () => client.setWorkspaceToolEnabled('web_fetch', false), () =>
    assert.deepEqual(JSON.parse(readWorkspaceText('.qwen/settings.json')).tools.disabled, ['web_fetch']));

  const kinds = ['mcp_server_restarted', 'workspace_initialized', 'memory_changed', 'agent_changed', 'tool_toggled'];
  await runStep('workspace events', async () => {
    await waitUntil(() => events.some(({ type }) => type === 'tool_toggled'));
    return Object.fromEntries(kinds.map((kind) => [kind, events.find(({ type }) => type === kind)?.data]));
  }, (seen) => kinds.forEach((kind) => assert.ok(seen[kind], kind)));
}

/** @param {Client} client */
export async function testLogin(client) {
  const start = () => client.startDeviceFlow({ providerId: 'qwen-oauth' });
  await runStep('log in', async () => (await client.auth.start({ providerId: 'qwen-oauth' })).awaitCompletion(), ({ status }) =>
    assert.equal(status, 'authorized'));
  await expectResult('logged in', () => client.getAuthStatus(), { providers: [{ providerId: 'qwen-oauth', status: 'ok' }] });
  const flow = await expectResult('start login', start, { status: 'pending', attached: false, userCode: 'WDJB-MJHT' });
  await expectResult('join login', start, { deviceFlowId: flow.deviceFlowId, attached: true });
  await runStep('cancel login', () => client.cancelDeviceFlow(flow.deviceFlowId));
  await expectResult('cancelled login', () => client.getDeviceFlow(flow.deviceFlowId), { status: 'cancelled' });
  await expectRejection('unknown login', () => client.getDeviceFlow('none'), 404, 'device_flow_not_found');
}
