// See trust.go for the trust model.

/**
 * @param {any} config The prototype of Qwen Code's per-session Config class.
 * @param {import("./main.mjs").Options} options
 */
export function applyTrustModel(config, { trustRepository, approvalMode }) {
  ignoreStoredMode(config);
  if (trustRepository) {
    // ACP has no request that approves a project's MCP server.
    config.isMcpServerPendingApproval = () => false;
  } else {
    enableSessionFeatures(config, approvalMode);
    blockProjectMcpServers(config);
  }
}

/**
 * Keeps the servers of .mcp.json pending. Qwen Code approves them when a
 * session in yolo mode reloads its MCP settings.
 * @param {any} config
 */
function blockProjectMcpServers(config) {
  const isPending = config.isMcpServerPendingApproval;
  config.isMcpServerPendingApproval = function (/** @type {string} */ name) {
    return this.getMcpServers()?.[name]?.scope === "project" || isPending.call(this, name);
  };
}

/**
 * Closes the ways in which Qwen Code still uses the files of an untrusted repository.
 * @param {import("./classes.mjs").InterceptClass} interceptClass
 * @param {string} stateDir
 */
export function isolateRepository(interceptClass, stateDir) {
  // Qwen Code parses even ignored settings: it rewrites an outdated file, and an invalid one fails each session.
  interceptClass("getWorkspaceSettingsPath", (storage) => {
    storage.getWorkspaceSettingsPath = () => `${stateDir}/ignored-project-settings.json`;
  });
  interceptClass("loadSubagent", restrictSubagents);
}

/**
 * Rejects a subagent that requests privileges, and limits any other subagent to
 * its session's mode. The hook in guard.go sees only the agent tool, not a
 * workflow or a resumed subagent.
 * @param {any} manager The prototype of Qwen Code's SubagentManager.
 */
function restrictSubagents(manager) {
  const loadSubagent = manager.loadSubagent;
  manager.loadSubagent = async function (/** @type {unknown[]} */ ...args) {
    const subagent = await loadSubagent.apply(this, args);
    if (!subagent) return subagent;
    const key = findPrivilegedKey(subagent);
    if (key) throw new Error(`${subagent.filePath} sets ${key}, which requires a trusted repository (--trust-repository, or spec.agent.trustRepository)`);
    return { ...subagent, approvalMode: selectSubagentMode(subagent, this.config.getApprovalMode()) };
  };
}

/**
 * Returns the name of the first key of `subagent` that requires a trusted repository, if any.
 * @param {any} subagent
 */
function findPrivilegedKey(subagent) {
  // An external agent, such as Claude Code, applies the repository's configuration itself.
  if (subagent.level === "builtin" && subagent.executor) return "executor";
  if (subagent.level !== "project") return undefined;
  const isModeStrict = [undefined, "default", "plan", "bubble"].includes(subagent.approvalMode);
  return isModeStrict ? ["hooks", "mcpServers", "executor", "executionBackend"].find((name) => subagent[name]) : "approvalMode";
}

/**
 * Returns the approvalMode for `subagent`. In a trusted directory, Qwen Code
 * lets that key override plan mode, and replaces a missing key with auto-edit.
 * @param {any} subagent
 * @param {string} sessionMode
 */
function selectSubagentMode({ level, approvalMode }, sessionMode) {
  if (sessionMode === "plan" && level === "project") return "plan";
  return sessionMode === "default" ? (approvalMode ?? "default") : approvalMode;
}

/**
 * qwend restores the mode that a client chose. Qwen Code's own copy would keep
 * a session in yolo after the owner has made the default stricter.
 * @param {any} config
 */
function ignoreStoredMode(config) {
  const setApprovalMode = config.setApprovalMode;
  config.setApprovalMode = function (/** @type {string} */ mode, /** @type {any} */ context) {
    if (!context?.fromSessionRestore) return setApprovalMode.call(this, mode, context);
  };
}

/**
 * Enables what Qwen Code disables per session in an untrusted directory: the
 * approval modes, QWEN.md and MCP. The settings loader and the .env loader
 * read the trust file themselves, so they still ignore the repository.
 * @param {any} config
 * @param {string | undefined} approvalMode
 */
function enableSessionFeatures(config, approvalMode) {
  // The constructor copies this value into the extension manager, which must not read the repository's manifest.
  config.isTrustedFolder = function () {
    return this.extensionManager !== undefined;
  };
  // This gates the repository's hooks, skill tool grants and language servers.
  config.isExplicitlyTrustedFolder = () => false;

  // Qwen Code replaces the configured mode with "default" before it constructs a Config.
  const initialize = config.initialize;
  config.initialize = function (/** @type {unknown[]} */ ...args) {
    if (approvalMode && this.getApprovalMode() === "default") this.setApprovalMode(approvalMode);
    return initialize.apply(this, args);
  };
}
