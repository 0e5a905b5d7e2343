// The changes to the workspace's files: diffs, undo and push.

import { callApi, hasCode } from "./http.js";

/** git may have to read every file of a large checkout, or send it. */
const GIT_TIMEOUT_MS = 120_000;

/**
 * @param {{turn?: wire.TurnChanges, path?: string}} selection Without a turn, selects the workspace's diff.
 * @param {import("./http.js").Options} options
 * @returns {Promise<wire.Diff>}
 */
export function fetchDiff({ turn, ...parameters }, options) {
  const query = new URLSearchParams({ ...parameters, ...(turn && { sessionId: turn.sessionId, turn: String(turn.turn) }) });
  return callApi("GET", `workspace/${turn ? "turns/" : ""}diff?${query}`, { timeoutMs: GIT_TIMEOUT_MS, ...options });
}

/**
 * Returns the latest turn or undo that changed files, in any session.
 * @param {AbortSignal} signal
 */
export async function fetchLatestChanges(signal) {
  /** @type {wire.TurnChangesList} */
  const { turns } = await callApi("GET", "workspace/turns?limit=1", { passive: true, timeoutMs: GIT_TIMEOUT_MS, signal });
  return turns.at(0);
}

/**
 * @param {wire.TurnChanges} changes
 * @param {{dryRun?: boolean, includeDiffs?: boolean, force: boolean}} flags
 * @param {AbortSignal} [signal]
 * @returns {Promise<wire.UndoResult>}
 */
const requestUndo = ({ sessionId, turn }, flags, signal) => callApi("POST", "workspace/undo", { body: { sessionId, turn, ...flags }, timeoutMs: GIT_TIMEOUT_MS, signal });

/**
 * Returns what an undo would change. ambiguity, if set, is why the undo must be forced.
 * @param {wire.TurnChanges} changes
 * @param {AbortSignal} signal
 * @returns {Promise<wire.UndoResult & {ambiguity?: unknown}>}
 */
export async function previewUndo(changes, signal) {
  try {
    return await requestUndo(changes, { dryRun: true, includeDiffs: true, force: false }, signal);
  } catch (ambiguity) {
    if (!hasCode(ambiguity, "undo_ambiguous")) throw ambiguity;
    return { ...(await requestUndo(changes, { dryRun: true, includeDiffs: true, force: true }, signal)), ambiguity };
  }
}

/**
 * @param {wire.TurnChanges} changes
 * @param {boolean} force
 */
export async function undoTurn(changes, force) {
  try {
    await requestUndo(changes, { force });
  } catch (error) {
    if (!hasCode(error, "turn_already_undone")) throw error; // By a retry of this request, or by another client.
  }
}

/**
 * @param {{branch: string, message: string}} body
 * @returns {Promise<wire.PushResult>}
 */
export const pushChanges = (body) => callApi("POST", "workspace/push", { body, timeoutMs: GIT_TIMEOUT_MS });
