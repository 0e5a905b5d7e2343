// A session's event stream. EventSource cannot send a token, so this reads it with fetch.

import { EventParser } from "../model/sse.js";
import { getBackoffMs, countDisconnectedStreams, waitBeforeRetry } from "./connection.js";
import { ApiError, callApi, sendRequest } from "./http.js";

/** A stream that misses this many heartbeats is considered dead. */
const MAX_MISSED_HEARTBEATS = 2.5;

/** A browser keeps up to this many HTTP/1.1 connections to a host. */
const POOL_SIZE = 6;

/**
 * The failure that stalled a stream has usually broken the idle connections too. Probing them in parallel
 * avoids one timeout for each in later requests.
 * @param {AbortSignal} signal
 */
function dropDeadConnections(signal) {
  const sendProbe = () => callApi("GET", "health", { passive: true, timeoutMs: 2000, signal });
  return Promise.allSettled(Array.from({ length: POOL_SIZE }, sendProbe));
}

/**
 * @typedef {object} Subscription
 * @property {string} path
 * @property {wire.Cursor} cursor
 * @property {() => Record<string, string>} getHeaders Called for each connection, because the client ID can change.
 * @property {number} heartbeatMs
 * @property {(events: wire.Event[]) => void} onEvents
 * @property {() => boolean} isFinished Reports whether to stop, rather than reconnect, when the stream ends.
 * @property {AbortSignal} signal
 */

/**
 * Delivers each event after cursor exactly once, across any number of disconnects. It rejects only if the
 * daemon returns a permanent error.
 * @param {Subscription} subscription
 */
export async function followStream({ path, cursor, getHeaders, heartbeatMs, onEvents, isFinished, signal }) {
  let { lastEventId, eventEpoch } = cursor;
  let failures = 0;
  let disconnected = false;

  /** @param {boolean} value */
  function setDisconnected(value) {
    if (value !== disconnected) countDisconnectedStreams(value ? 1 : -1);
    disconnected = value;
  }

  async function readStream() {
    const idleAbort = new AbortController();
    const response = await sendRequest("GET", path, {
      passive: true,
      signal: AbortSignal.any([signal, idleAbort.signal]),
      headers: { ...getHeaders(), "Last-Event-ID": String(lastEventId), ...(eventEpoch && { "X-Qwen-Event-Epoch": eventEpoch }) },
    });
    eventEpoch ??= response.headers.get("X-Qwen-Event-Epoch") ?? undefined;
    const reader = /** @type {ReadableStream<BufferSource>} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
    const parser = new EventParser();
    try {
      for (;;) {
        const watchdog = setTimeout(() => idleAbort.abort(), heartbeatMs * MAX_MISSED_HEARTBEATS);
        const { done, value } = await reader.read().finally(() => clearTimeout(watchdog));
        if (done) return;
        const events = parser.parseChunk(value);
        for (const { id, type, data } of events) {
          lastEventId = id ?? lastEventId;
          if (type === "state_resync_required") {
            eventEpoch = data.eventEpoch;
            lastEventId = Math.max(data.earliestAvailableId - 1, 0);
          } else if (type === "replay_complete") {
            failures = 0;
            setDisconnected(false);
          }
        }
        onEvents(events);
      }
    } finally {
      if (idleAbort.signal.aborted) {
        setDisconnected(true);
        await dropDeadConnections(signal);
      }
      idleAbort.abort();
    }
  }

  try {
    while (!signal.aborted) {
      try {
        await readStream();
      } catch (error) {
        if (error instanceof ApiError && [400, 403, 404].includes(error.status)) throw error;
      }
      if (isFinished()) return;
      setDisconnected(!signal.aborted);
      await waitBeforeRetry(getBackoffMs(failures++), signal);
    }
  } finally {
    setDisconnected(false);
  }
}
