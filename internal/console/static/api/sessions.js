// The workspace's sessions, polled so that those of other clients appear.

import { Observable } from "../model/observable.js";
import { generateUUID } from "../model/uuid.js";
import { waitBeforeRetry } from "./connection.js";
import { callApi, hasCode } from "./http.js";

const POLL_MS = 2000;
const PAGE_SIZE = 100;
const START_TIMEOUT_MS = 180_000; // The daemon discards the session if the request is aborted.

/** @param {string} id */
export const buildSessionPath = (id) => `session/${encodeURIComponent(id)}`;

/** @param {wire.SessionSummary} [summary] */
export const getTitle = (summary) => summary?.displayName || summary?.preview || "Untitled session";

/**
 * Returns the summary of a session, closed or not, or undefined if there is no such session.
 * @param {string} sessionId
 * @param {AbortSignal} signal
 */
export async function findSummary(sessionId, signal) {
  /** @type {wire.SessionList} */
  const { sessions } = await callApi("GET", `workspace/-/sessions?${new URLSearchParams({ search: sessionId })}`, { signal });
  return sessions.find((summary) => summary.sessionId === sessionId);
}

export class SessionList {
  /** @type {Observable<wire.SessionSummary[] | undefined>} */
  summaries = new Observable(/** @type {wire.SessionSummary[] | undefined} */ (undefined));
  hasMore = false;
  #pageCount = 1;
  #pollDelayAbort = new AbortController();
  #filter;

  /** @param {{search?: string, closed?: string}} [filter] */
  constructor(filter = {}) {
    this.#filter = filter;
  }

  /** @param {AbortSignal} signal */
  async pollSummaries(signal) {
    while (!signal.aborted) {
      this.#pollDelayAbort = new AbortController();
      await this.#fetchPages(signal).catch(() => {}); // The connection badge shows the failure.
      await waitBeforeRetry(POLL_MS, AbortSignal.any([signal, this.#pollDelayAbort.signal]));
    }
  }

  pollNow() {
    this.#pollDelayAbort.abort();
  }

  /** @param {string} sessionId A deleted session, which must leave the list before the next poll. */
  removeSummary(sessionId) {
    this.summaries.value = this.summaries.value?.filter((summary) => summary.sessionId !== sessionId);
  }

  loadNextPage() {
    this.#pageCount++;
    this.pollNow();
  }

  /** @param {AbortSignal} signal */
  async #fetchPages(signal) {
    /** @type {wire.SessionSummary[]} */
    const all = [];
    const query = new URLSearchParams({ ...this.#filter, size: String(PAGE_SIZE) });
    for (let page = 0; page < this.#pageCount; page++) {
      const { sessions, nextCursor } = await callApi("GET", `workspace/-/sessions?${query}`, { passive: true, signal });
      all.push(...sessions);
      this.hasMore = Boolean(nextCursor);
      if (!nextCursor) break;
      query.set("cursor", nextCursor);
    }
    this.summaries.value = all;
  }

  /**
   * Creates a session and returns its ID. The client chooses the ID, so that a retry cannot create a
   * second session.
   * @param {AbortSignal} signal
   */
  async createSession(signal) {
    const sessionId = generateUUID();
    const body = { sessionScope: "thread", sessionId };
    try {
      const { clientId } = await callApi("POST", "session", { body, timeoutMs: START_TIMEOUT_MS, signal });
      storeClientId(sessionId, clientId);
    } catch (error) {
      if (!hasCode(error, "session_id_conflict")) throw error;
    }
    this.pollNow();
    return sessionId;
  }
}

// A tab keeps its client ID across reloads, because permission policies count clients.

/**
 * @param {string} sessionId
 * @param {string} clientId
 */
export const storeClientId = (sessionId, clientId) => sessionStorage.setItem(`qwen-client:${sessionId}`, clientId);

/**
 * @param {string} sessionId
 * @returns {Record<string, string>}
 */
export function buildClientHeader(sessionId) {
  const clientId = sessionStorage.getItem(`qwen-client:${sessionId}`);
  return clientId ? { "X-Qwen-Client-Id": clientId } : {};
}
