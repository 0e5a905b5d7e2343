import { setTimeout as sleep } from "node:timers/promises";

const MAX_STDERR_LENGTH = 4096;
/** Shorter values of a server's variables and headers are not treated as secrets. */
const MIN_SECRET_LENGTH = 8;

/**
 * The latest attempt to connect to a server, as ../mcp.go reads it.
 * @typedef {object} Attempt
 * @property {"starting" | "connected" | "failed" | "abandoned"} state
 * @property {{status: string}} client
 * @property {string} error
 * @property {string} stderr The end of the server's stderr.
 */

/**
 * Adds to Qwen Code's MCP status why each server failed, which it otherwise
 * writes only to its debug log. Also adds the method `qwen/qwend/session/inspect`.
 * @param {import("./classes.mjs").InterceptClass} interceptClass
 */
export function reportMcpFailures(interceptClass) {
  /** @type {Map<string, Attempt>} */
  const attempts = new Map();
  interceptClass("getLastTransportError", (client) => recordAttempts(client, attempts));
  interceptClass("buildWorkspaceMcpStatus", (agent) => {
    addAttemptsToStatus(agent, attempts);
    addInspectMethod(agent);
  });
}

/**
 * @param {any} client The prototype of Qwen Code's McpClient.
 * @param {Map<string, Attempt>} attempts By server name.
 */
function recordAttempts(client, attempts) {
  const { connect, createTransport, disconnect, discoverAndReturn } = client;
  /** @type {WeakMap<object, Attempt>} */
  const attemptsByClient = new WeakMap();
  const updateAttempt = (/** @type {object} */ instance, /** @type {Partial<Attempt>} */ change) =>
    Object.assign(attemptsByClient.get(instance) ?? {}, change);
  const recordFailure = (/** @type {any} */ instance, /** @type {any} */ error) => {
    if (!instance.isDisconnecting) updateAttempt(instance, { state: "failed", error: describeError(error) });
    throw error;
  };

  client.connect = function (/** @type {unknown[]} */ ...args) {
    /** @type {Attempt} */
    const attempt = { client: this, state: "starting", error: "", stderr: "" };
    attemptsByClient.set(this, attempt);
    attempts.set(this.serverName, attempt);
    return connect.apply(this, args).catch((/** @type {unknown} */ error) => recordFailure(this, error));
  };
  client.createTransport = async function (/** @type {unknown[]} */ ...args) {
    const transport = await createTransport.apply(this, args);
    const attempt = attemptsByClient.get(this);
    if (attempt) transport.stderr?.on("data", (/** @type {Buffer} */ chunk) => (attempt.stderr = (attempt.stderr + chunk).slice(-MAX_STDERR_LENGTH)));
    return transport;
  };
  client.discoverAndReturn = async function (/** @type {unknown[]} */ ...args) {
    const result = await discoverAndReturn.apply(this, args).catch((/** @type {unknown} */ error) => recordFailure(this, error));
    updateAttempt(this, { state: "connected" });
    return result;
  };
  client.disconnect = function (/** @type {unknown[]} */ ...args) {
    const attempt = attemptsByClient.get(this);
    // Qwen Code disconnects from a server that exceeds discoveryTimeoutMs, and from a working server that no session uses.
    if (attempt?.state === "starting") attempt.state = "abandoned";
    else if (this.status === "connected" && attempts.get(this.serverName) === attempt) attempts.delete(this.serverName);
    return disconnect.apply(this, args);
  };
}

/**
 * Joins the messages of `error` and its causes, since fetch itself reports only "fetch failed".
 * @param {any} error
 */
function describeError(error) {
  const status = [error?.code, error?.status, error?.data?.status].find((code) => Number.isInteger(code) && code >= 400 && code < 600);
  const messages = [status && `HTTP ${status}`, error?.message ?? String(error), error?.cause?.message, error?.cause?.cause?.message];
  // Qwen Code 0.35 appends an excerpt of stderr, which the attempt already has.
  return [...new Set(messages.filter(Boolean).map((message) => message.split("\nstderr:")[0]))].join(": ").trim();
}

/**
 * @param {any} agent The prototype of Qwen Code's ACP agent.
 * @param {Map<string, Attempt>} attempts
 */
function addAttemptsToStatus(agent, attempts) {
  const buildStatus = agent.buildWorkspaceMcpStatus;
  agent.buildWorkspaceMcpStatus = async function (/** @type {any} */ config, /** @type {unknown[]} */ ...args) {
    const status = await buildStatus.call(this, config, ...args);
    for (const server of status.servers ?? []) {
      const attempt = attempts.get(server.name);
      if (server.approvalState && !config.isMcpServerPendingApproval(server.name)) {
        // The status reads the approvals file, which trust.mjs overrides.
        delete server.approvalState;
        const rawStatus = attempt?.client.status ?? "disconnected";
        Object.assign(server, { mcpStatus: this.mcpStatus(rawStatus), status: this.mcpCellStatus(rawStatus, server.disabled) });
      }
      const { command, env, headers } = config.getMcpServers()?.[server.name] ?? {};
      const secrets = Object.values({ ...env, ...headers }).filter((value) => typeof value === "string" && value.length >= MIN_SECRET_LENGTH);
      const redact = (/** @type {string} */ text) => secrets.reduce((result, secret) => result.replaceAll(secret, "[redacted]"), text);
      if (attempt) server.qwendAttempt = { state: attempt.state, error: redact(attempt.error), stderr: redact(attempt.stderr), command };
    }
    return status;
  };
}

/** @param {any} agent */
function addInspectMethod(agent) {
  const extMethod = agent.extMethod;
  agent.extMethod = async function (/** @type {string} */ method, /** @type {any} */ params) {
    if (method !== "qwen/qwend/session/inspect") return extMethod.call(this, method, params);
    const config = this.sessionOrThrow(params.sessionId).getConfig();
    const isMcpReady = await Promise.race([config.waitForMcpReady().then(() => true), sleep(params.waitMs, false, { ref: false })]);
    const hasServers = Object.keys(config.getMcpServers() ?? {}).length > 0;
    return {
      isMcpReady,
      servers: hasServers ? (await this.buildWorkspaceMcpStatus(config, "session")).servers : [],
      model: config.getModel(),
      acceptsImages: Boolean(config.getContentGeneratorConfig()?.modalities?.image || config.getDefaultVisionBridgeModel?.()),
    };
  };
}
