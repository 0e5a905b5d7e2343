// The state of the connection to the daemon, as observed by the latest requests.

import { Observable } from "../model/observable.js";

/** @typedef {"connecting" | "connected" | "reconnecting" | "asleep" | "waking" | "suspended" | "unavailable"} State */

/** @type {Observable<{state: State, reason: string}>} */
export const connection = new Observable({ state: /** @type {State} */ ("connecting"), reason: "" });

/** @type {State} */
let observedState = "connecting";
let observedReason = "";
let wakingRequestCount = 0;
let disconnectedStreamCount = 0;

const retryTriggers = new EventTarget();
const triggerRetry = () => retryTriggers.dispatchEvent(new Event("retry"));
addEventListener("online", triggerRetry);
document.addEventListener("visibilitychange", () => document.hidden || triggerRetry());

function publishState() {
  let state = observedState;
  if (observedState === "asleep" && wakingRequestCount > 0) state = "waking";
  if (observedState === "connected" && disconnectedStreamCount > 0) state = "reconnecting";
  if (state !== connection.value.state || observedReason !== connection.value.reason) {
    connection.value = { state, reason: observedReason };
  }
}

/**
 * Records the state that a request observed.
 * @param {State} state
 */
export function reportState(state, reason = "") {
  const recovered = state === "connected" && observedState !== "connected";
  observedState = state;
  observedReason = reason;
  publishState();
  if (recovered) triggerRetry();
}

/**
 * Updates the number of in-flight requests that wake a sleeping workspace.
 * @param {1 | -1} delta
 */
export function countWakingRequests(delta) {
  wakingRequestCount += delta;
  publishState();
}

/**
 * Updates the number of streams that are waiting to reconnect, during which the page may be stale.
 * @param {1 | -1} delta
 */
export function countDisconnectedStreams(delta) {
  disconnectedStreamCount += delta;
  publishState();
}

/**
 * Waits for ms milliseconds, or until the connection may have recovered or signal aborts.
 * @param {number} ms
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
export function waitBeforeRetry(ms, signal) {
  return new Promise((resolve) => {
    const timer = setTimeout(finishWait, signal?.aborted ? 0 : ms);
    function finishWait() {
      clearTimeout(timer);
      retryTriggers.removeEventListener("retry", finishWait);
      signal?.removeEventListener("abort", finishWait);
      resolve();
    }
    retryTriggers.addEventListener("retry", finishWait);
    signal?.addEventListener("abort", finishWait);
  });
}

/**
 * Returns the delay before the next attempt, in milliseconds.
 * @param {number} failures
 */
export const getBackoffMs = (failures) => Math.min(200 * 2 ** failures, 5000) * (0.75 + Math.random() / 2);
