// One session: its live transcript, and the actions that a user can take on it.

import { Transcript } from "../model/transcript.js";
import { Observable } from "../model/observable.js";
import { ApiError, callApi, hasCode } from "./http.js";
import { buildClientHeader, storeClientId, buildSessionPath, findSummary } from "./sessions.js";
import { followStream } from "./stream.js";

/** The event types that change a session's summary. */
const SUMMARY_EVENTS = /^(turn_|permission_re|session_(closed|metadata))/;

const MAX_SENT_DRAFTS = 8;

/** @typedef {{outcome: wire.Outcome, answers?: Record<string, string>}} Ballot */

export class Session {
  transcript = new Transcript();
  /** Incremented on each change to the transcript or to the fields below. */
  revision = new Observable(0);
  /** @type {wire.SessionState} */
  state = {};
  /** @type {wire.SessionSummary | undefined} */
  summary;
  closed = false;
  /** True once the history is loaded, so that further events are live. */
  ready = false;
  /** @type {unknown} Why the session cannot be shown. */
  failure;
  /** @type {Map<string, import("../model/draft.js").DraftContent>} The latest prompts of this tab, by id, for restoring. */
  sentDrafts = new Map();
  /** @type {Promise<agent.Command[]> | undefined} */
  #reportedCommands;
  #streamAbort = new AbortController();
  #workspace;
  #signal;

  /**
   * @param {string} id
   * @param {import("../ui/shell.js").Workspace} workspace
   * @param {AbortSignal} signal
   */
  constructor(id, workspace, signal) {
    this.id = id;
    this.#workspace = workspace;
    this.#signal = signal;
    workspace.sessions.summaries.subscribe((all) => this.#updateSummary(all?.find((summary) => summary.sessionId === id)), signal);
    signal.addEventListener("abort", () => this.#detachClient());
    addEventListener("pagehide", () => this.#detachClient(), { signal });
    this.#openSession().catch((error) => this.#setFailure(error));
  }

  async #openSession() {
    try {
      this.summary = await this.#callRoute("GET", "/status");
    } catch (error) {
      if (!hasCode(error, "session_not_found")) throw error;
      this.closed = true; // If the session does not exist, the stream reports that.
      this.summary = await findSummary(this.id, this.#signal);
    }
    // Loading a closed session would reopen it, whereas reading its log needs no agent.
    if (this.closed) this.loadFullHistory();
    else await this.loadSession().catch(() => this.loadFullHistory());
  }

  /** Joins the session, closed or not, and shows its recent history. */
  async loadSession() {
    const loaded = await this.#joinSession("/load");
    this.#restartStream(loaded, [...(loaded.compactedReplay ?? []), ...(loaded.liveJournal ?? [])]);
    this.transcript.model = loaded.state.models?.currentModelId ?? "";
    this.transcript.mode = loaded.state.modes?.currentModeId ?? "";
    this.closed = false;
    this.summary &&= { ...this.summary, closed: false };
    this.ready = true;
    this.#notifyChange();
    this.#workspace.sessions.pollNow();
  }

  loadFullHistory() {
    this.#restartStream({ lastEventId: 0 }, []);
    this.ready = false;
    this.#notifyChange();
  }

  /**
   * @param {wire.Cursor} cursor
   * @param {wire.Event[]} history
   */
  #restartStream(cursor, history) {
    this.#streamAbort.abort();
    this.#streamAbort = new AbortController();
    this.transcript = new Transcript();
    for (const event of history) this.transcript.applyEvent(event);
    this.#followStream(cursor, this.#streamAbort.signal, (events) => this.#applyEvents(events), () => this.closed && this.ready).catch((error) => this.#setFailure(error));
  }

  /**
   * @param {wire.Cursor} cursor
   * @param {AbortSignal} signal
   * @param {(events: wire.Event[]) => void} onEvents
   * @param {() => boolean} isFinished
   */
  #followStream(cursor, signal, onEvents, isFinished) {
    return followStream({
      path: `${buildSessionPath(this.id)}/events?snapshot=1`,
      cursor,
      getHeaders: () => buildClientHeader(this.id), // Permission policies count the clients that have a stream.
      heartbeatMs: this.#workspace.capabilities.limits.heartbeatMs ?? 15_000,
      onEvents,
      isFinished,
      signal: AbortSignal.any([this.#signal, signal]),
    });
  }

  /** Returns the transcript of the whole log, of which the page may have loaded only the end. */
  async readWholeTranscript() {
    if (!this.transcript.partial) return this.transcript;
    await callApi("GET", "capabilities", { signal: this.#signal }); // A stream does not wake the workspace.
    let transcript = new Transcript();
    const replay = new AbortController();
    const applyEvents = (/** @type {wire.Event[]} */ events) => {
      for (const event of events) {
        if (event.type === "state_resync_required") transcript = transcript.continueAfterGap(event.data);
        if (event.type === "replay_complete") replay.abort();
        transcript.applyEvent(event);
      }
    };
    await this.#followStream({ lastEventId: 0 }, replay.signal, applyEvents, () => replay.signal.aborted);
    this.#signal.throwIfAborted();
    return transcript;
  }

  /** Returns the agent's slash commands. The log has them only after the agent's first announcement. */
  async listCommands() {
    if (this.transcript.commands) return this.transcript.commands;
    this.#reportedCommands ??= this.#callRoute("GET", "/supported-commands").then(
      (report) => report.availableCommands ?? [],
      (error) => {
        if (hasCode(error, "not_supported")) return [];
        this.#reportedCommands = undefined; // The next call requests them again.
        throw error;
      },
    );
    return this.#reportedCommands;
  }

  /** @param {wire.Event[]} events */
  #applyEvents(events) {
    for (const event of events) {
      if (event.type === "state_resync_required") {
        this.transcript = this.transcript.continueAfterGap(event.data);
      } else if (event.type === "replay_complete") {
        this.ready = true;
      } else if (this.ready && event.type === "session_closed") {
        this.closed = true;
        if (event.data.reason === "deleted") this.#setFailure(new ApiError(404, "session_not_found", "The session was deleted."));
      }
      this.transcript.applyEvent(event);
      if (this.ready && SUMMARY_EVENTS.test(event.type)) this.#workspace.sessions.pollNow();
    }
    if (events.length > 0) this.#notifyChange();
  }

  /** @param {wire.SessionSummary} [summary] */
  #updateSummary(summary) {
    if (!summary) return;
    if (this.summary?.closed && !summary.closed && this.closed) {
      // Another client reopened the session. Subscribe without joining, because the user has taken
      // no action.
      this.closed = false;
      this.loadFullHistory();
    }
    this.summary = summary;
    this.#notifyChange();
  }

  /** @param {unknown} error */
  #setFailure(error) {
    if (this.#signal.aborted) return;
    this.failure = error;
    this.#notifyChange();
  }

  #notifyChange() {
    this.revision.value++;
  }

  /**
   * @param {"/load" | "/resume"} route
   * @returns {Promise<wire.Session & Partial<wire.LoadedSession>>}
   */
  async #joinSession(route) {
    const joined = await this.#callRoute("POST", route, {});
    storeClientId(this.id, joined.clientId);
    this.state = joined.state;
    return joined;
  }

  #detachClient() {
    // Stay attached during a turn, so that the tab can vote with the same client ID after a reload.
    if (this.closed || this.transcript.turn) return;
    const options = { headers: buildClientHeader(this.id), passive: true, keepalive: true };
    callApi("POST", `${buildSessionPath(this.id)}/detach`, options).catch(() => {}); // The daemon also expires idle clients.
  }

  /**
   * @param {string} method
   * @param {string} suffix
   * @param {unknown} [body]
   * @param {Record<string, string>} [headers]
   */
  #callRoute(method, suffix, body, headers) {
    const client = method === "GET" ? {} : buildClientHeader(this.id);
    return callApi(method, buildSessionPath(this.id) + suffix, { body, headers: { ...client, ...headers }, signal: this.#signal });
  }

  /**
   * Sends a request with this tab's client ID, and rejoins if the daemon no longer knows that ID.
   * @param {string} method
   * @param {string} suffix
   * @param {unknown} [body]
   * @param {Record<string, string>} [headers]
   */
  async #callAsClient(method, suffix, body, headers) {
    const result = await this.#callRoute(method, suffix, body, headers).catch(async (error) => {
      if (!hasCode(error, "invalid_client_id")) throw error;
      await this.#joinSession("/resume");
      return this.#callRoute(method, suffix, body, headers);
    });
    this.#workspace.sessions.pollNow();
    return result;
  }

  /** @param {import("../model/draft.js").Draft} draft */
  async sendPrompt(draft) {
    const { text, attachments, key } = draft;
    const { promptId } = await this.#callAsClient("POST", "/prompt", { prompt: draft.buildBlocks() }, { "Idempotency-Key": key });
    this.sentDrafts = new Map([...this.sentDrafts, /** @type {const} */ ([promptId, { text, attachments }])].slice(-MAX_SENT_DRAFTS));
  }

  /** @param {string} promptId The turn to cancel, so that a delayed retry cannot cancel the next turn. */
  cancelPrompt(promptId) {
    return this.#callAsClient("POST", "/cancel", { promptId });
  }

  /**
   * @param {string} requestId
   * @param {Ballot} ballot
   */
  async sendVote(requestId, ballot) {
    try {
      await this.#callAsClient("POST", `/permission/${encodeURIComponent(requestId)}`, ballot);
    } catch (error) {
      if (!hasCode(error, "permission_not_found")) throw error; // Another client voted first.
    }
  }

  /** @param {string} modelId */
  setModel(modelId) {
    return this.#callAsClient("POST", "/model", { modelId });
  }

  /** @param {string} mode */
  setMode(mode) {
    return this.#callAsClient("POST", "/approval-mode", { mode });
  }

  /** @param {string} displayName */
  async setDisplayName(displayName) {
    await this.#callAsClient("PATCH", "/metadata", { displayName });
    this.#updateSummary(this.summary && { ...this.summary, displayName }); // The polled pages may not include this session.
  }

  async deleteSession() {
    await this.#callRoute("POST", "/delete");
    this.#workspace.sessions.removeSummary(this.id);
  }

  async closeSession() {
    try {
      await this.#callAsClient("DELETE", "");
    } catch (error) {
      if (!hasCode(error, "session_not_found")) throw error;
    }
  }
}
