// Requests to the REST API. A user's action wakes the workspace and is retried. A background
// request is passive, so the workspace can sleep.

import { getBackoffMs, countWakingRequests, waitBeforeRetry, reportState } from "./connection.js";
import { signOut, token } from "./token.js";

/** The timeout for response headers. */
const TIMEOUT_MS = 8000;
const PASSIVE_BODY_TIMEOUT_MS = 30_000;
const RETRY_DEADLINE_MS = 5 * 60_000;

/** @type {Record<string, import("./connection.js").State>} */
const ACTIVATOR_STATES = {
  workspace_asleep: "asleep",
  workspace_suspended: "suspended",
  workspace_unavailable: "unavailable",
};

export class ApiError extends Error {
  /**
   * @param {number} status 0 if the daemon did not answer.
   * @param {string} code
   * @param {string} message
   */
  constructor(status, code, message) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/**
 * @param {unknown} error
 * @param {...string} codes
 */
export const hasCode = (error, ...codes) => error instanceof ApiError && codes.includes(error.code);

/**
 * @typedef {object} Options
 * @property {unknown} [body]
 * @property {Record<string, string>} [headers]
 * @property {boolean} [passive]
 * @property {boolean} [keepalive] The call may outlive the page.
 * @property {number} [timeoutMs]
 * @property {AbortSignal} [signal]
 */

/**
 * Sends one request without retrying, and returns the response if it is successful.
 * @param {string} method
 * @param {string} path Relative to the page, which may be served under a prefix.
 * @param {Options} options
 */
export async function sendRequest(method, path, { body, headers, passive, keepalive, timeoutMs = TIMEOUT_MS, signal }) {
  const sentToken = token.value;
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), timeoutMs);
  try {
    const response = await fetch(path, {
      method,
      keepalive,
      cache: "no-store",
      signal: signal ? AbortSignal.any([signal, timeout.signal]) : timeout.signal,
      body: JSON.stringify(body, (_, value) => (typeof value === "string" ? value.toWellFormed() : value)),
      headers: {
        ...headers,
        Authorization: `Bearer ${sentToken}`,
        ...(body !== undefined && { "Content-Type": "application/json" }),
        ...(passive && { "X-Qwen-Presence": "passive" }),
      },
    });
    if (!response.headers.has("X-Qwen-Daemon")) throw newProxyError(response.status);
    if (response.ok) {
      reportState("connected");
      return response;
    }
    const { code, error } = await response.json();
    if (code in ACTIVATOR_STATES) reportState(ACTIVATOR_STATES[code], error);
    if (response.status === 401 && sentToken === token.value) signOut("The workspace rejected this token.");
    throw new ApiError(response.status, code, error);
  } catch (error) {
    signal?.throwIfAborted();
    const failure = error instanceof ApiError ? error : newUnreachableError();
    const mayBePending = timeout.signal.aborted && !passive; // The activator or a slow agent may still be processing it.
    if (failure.code === "unreachable" && !mayBePending) reportState("reconnecting", failure.message);
    throw failure;
  } finally {
    clearTimeout(timer);
  }
}

const newUnreachableError = (message = "The workspace cannot be reached.") => new ApiError(0, "unreachable", message);

/** @param {number} status */
function newProxyError(status) {
  const message = `A proxy in front of the workspace answered ${status}.`;
  return status === 413 ? new ApiError(status, "body_too_large", `${message} The request is too large.`) : newUnreachableError(message);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Options} options
 */
async function fetchJSON(method, path, options) {
  const response = await sendRequest(method, path, options);
  if (response.status === 204) return undefined;
  return response.json().catch(() => Promise.reject(newUnreachableError()));
}

/**
 * Returns the response's JSON. A request that is not passive is retried until the daemon responds, so it
 * must be idempotent.
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function callApi(method, path, options = {}) {
  if (options.passive) {
    const timeout = AbortSignal.timeout(PASSIVE_BODY_TIMEOUT_MS);
    return fetchJSON(method, path, { ...options, signal: AbortSignal.any([timeout, options.signal ?? timeout]) });
  }
  const deadline = Date.now() + RETRY_DEADLINE_MS;
  countWakingRequests(1);
  try {
    for (let failures = 0; ; failures++) {
      try {
        return await fetchJSON(method, path, { timeoutMs: 2 * TIMEOUT_MS * (failures + 1), ...options });
      } catch (error) {
        if (!hasCode(error, "unreachable", "daemon_draining") || Date.now() > deadline) throw error;
      }
      await waitBeforeRetry(getBackoffMs(failures), options.signal);
    }
  } finally {
    countWakingRequests(-1);
  }
}
