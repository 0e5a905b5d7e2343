// Reduces a session's events to transcript entries. History and live events use the same code, so a
// reload shows what the stream showed.

import { formatActor, sumTokens, truncateText } from "./format.js";
import { describeContent } from "./tool.js";
import { markUndoneTurns } from "./turn.js";

/**
 * @typedef {import("./format.js").Actor} Actor
 * @typedef {{promptId: string, text: string, actor: Actor}} SentPrompt
 * @typedef {{kind: "user", text: string, attachments: string[], actor: Actor}} Prompt
 * @typedef {{label: string, actor: Actor, isUnanswered?: boolean, answers?: {question: string, answer: string}[]}} Decision
 * @typedef {{kind: "agent" | "thought", text: string, parent?: string}} Message
 * @typedef {{kind: "tool", call: agent.ToolCall, decision?: Decision}} Tool
 * @typedef {{kind: "plan", steps: agent.PlanEntry[]}} Plan
 * @typedef {{kind: "notice" | "warning" | "error", text: string, prompt?: SentPrompt}} Notice With the prompt, if it can be restored.
 * @typedef {import("./turn.js").TurnSummary} TurnSummary
 * @typedef {Prompt | Message | Tool | Plan | Notice | TurnSummary} Entry
 * @typedef {wire.PermissionRequest & {requestId: string, promptId?: string, votesNeeded?: number}} Pending
 */

/** @type {Record<string, string>} */
const STOP_NOTICES = {
  cancelled: "The turn was cancelled.",
  max_tokens: "The answer reached the model's output limit.",
  max_turn_requests: "The turn reached its limit of model calls.",
  refusal: "The model declined to continue.",
};

/** @type {Record<string, Notice["kind"]>} */
const NOTICE_KINDS = { warning: "warning", error: "error" };

/** The limit for a prompt's text in a notice. The whole text can be restored. */
const MAX_EXCERPT_LENGTH = 120;

const GAP_TEXT = "Some events are missing here: they are no longer stored, or their file is damaged.";

/** @type {Record<string, string>} By the reason of a resolution that no vote decided. */
const UNANSWERED_LABELS = { timeout: "Nobody answered in time", no_quorum: "No agreement", cancelled: "Cancelled" };

/**
 * @param {Decision} decision
 * @param {(actor: Actor) => string} [getName]
 */
export const describeDecision = ({ label, actor }, getName = formatActor) => (getName(actor) ? `${label} by ${getName(actor)}` : label);

/**
 * @param {wire.PermissionRequest} request
 * @param {wire.PermissionResolved} resolved
 * @returns {Decision}
 */
function buildDecision({ options, questions }, resolved) {
  const { outcome, reason, answers } = resolved;
  const kind = options.find((option) => option.optionId === outcome.optionId)?.kind;
  if (reason) return { label: UNANSWERED_LABELS[reason] ?? "Unanswered", actor: {}, isUnanswered: true };
  if (!kind?.startsWith("allow")) return { label: kind ? "Rejected" : "Cancelled", actor: resolved };
  if (!questions?.length) return { label: "Approved", actor: resolved };
  return { label: "Answered", actor: resolved, answers: answers && questions.map(({ question }, i) => ({ question, answer: answers[i] ?? "" })) };
}

export class Transcript {
  /** @type {Entry[]} */
  entries = [];
  /** @type {Set<Entry>} Entries that have changed. The view clears this set. */
  changed = new Set();
  /** @type {Map<string, Pending>} */
  permissions = new Map();
  /** @type {Map<string, SentPrompt>} The prompts that wait for their turn. */
  queue = new Map();
  model = "";
  mode = "";
  /** @type {agent.Command[] | undefined} */
  commands;
  /** True if the log has older events that are not loaded. */
  partial = false;
  /** @type {Set<string>} A turn that the agent started can overlap a prompt's. */
  #turns = new Set();
  /** @type {Map<string, Tool>} The tool calls of this turn. */
  #tools = new Map();
  /** @type {SentPrompt | undefined} The prompt of the latest turn. */
  #prompt;
  /** @type {Map<number | undefined, TurnSummary>} The turns and undos that changed files, by number. */
  #changedTurns = new Map();
  /** @type {Plan | undefined} */
  #plan;
  /** @type {Entry | undefined} The entry that the next chunk may continue. */
  #openEntry;

  /** The id of the running turn, or "". */
  get turn() {
    return [...this.#turns].at(-1) ?? "";
  }

  /**
   * Returns the transcript for the events that follow a gap in the stream.
   * @param {wire.Resync} gap
   */
  continueAfterGap(gap) {
    const next = Object.assign(new Transcript(), { model: this.model, mode: this.mode, commands: this.commands });
    if (gap.reason !== "epoch_reset" && this.entries.length > 0) {
      // The earlier entries are still valid, but the missing events may have ended their turns and requests.
      this.#stopTools();
      next.entries = [...this.entries, { kind: "warning", text: GAP_TEXT }];
      next.changed = this.changed;
      next.partial = this.partial;
      next.#changedTurns = this.#changedTurns;
    } else if (gap.earliestAvailableId > 1) {
      next.#addEntry({ kind: "notice", text: "Older events are no longer stored." });
    }
    return next;
  }

  /** @param {wire.Event} event */
  applyEvent({ type, data, promptId }) {
    switch (type) {
      case "session_update":
        if (promptId) this.#turns.add(promptId); // turn_started may precede the loaded history.
        return this.#applyUpdate(data.update ?? {});
      case "turn_started":
        this.#turns.add(data.promptId);
        this.#prompt = { promptId: data.promptId, text: "", actor: data };
        this.#openEntry = this.#plan = undefined;
        return void this.queue.delete(data.promptId);
      case "turn_complete":
      case "turn_error":
        return this.#endTurn(data);
      case "turn_changes":
      case "turn_undone":
        return this.#addChanges(data);
      case "pending_prompt_added":
        return void this.queue.set(data.promptId, { promptId: data.promptId, text: data.text ?? "", actor: data });
      case "pending_prompt_started":
      case "pending_prompt_completed":
        return void this.queue.delete(data.promptId);
      case "permission_request":
        return void this.permissions.set(data.requestId ?? "", { requestId: "", ...data, promptId });
      case "permission_partial_vote":
        return void Object.assign(this.permissions.get(data.requestId) ?? {}, { votesNeeded: data.votesNeeded });
      case "permission_resolved":
        return this.#resolvePermission(data);
      case "model_switched":
        return void (this.model = data.modelId);
      case "approval_mode_changed":
        return void (this.mode = data.next);
      case "config_options_changed":
        return this.#applyConfigOptions(data.configOptions);
      case "session_snapshot":
        this.model = data.currentModelId || this.model;
        return void (this.mode = data.currentApprovalMode || this.mode);
      case "notice":
        return void this.#addEntry({ kind: NOTICE_KINDS[data.level] ?? "notice", text: data.message });
      case "history_truncated":
        if (data.reason === "events_lost") return void this.#addEntry({ kind: "warning", text: GAP_TEXT });
        return void (this.partial = data.fullTranscriptAvailable);
    }
  }

  /** @param {any} update The agent's JSON, which the daemon does not validate. */
  #applyUpdate(update) {
    switch (update.sessionUpdate) {
      case "user_message_chunk":
        return this.#appendUserContent(update.content);
      case "agent_message_chunk":
        return this.#appendChunk("agent", update);
      case "agent_thought_chunk":
        return this.#appendChunk("thought", update);
      case "tool_call":
      case "tool_call_update":
        return void this.#updateToolCall(update);
      case "plan":
        this.#plan ??= this.#addEntry({ kind: "plan", steps: [] });
        this.#plan.steps = update.entries;
        return void this.changed.add(this.#plan);
      case "available_commands_update":
        if (Array.isArray(update.availableCommands)) this.commands = update.availableCommands.filter((/** @type {any} */ command) => typeof command?.name === "string");
        return;
      case "current_mode_update":
        return void (this.mode = update.currentModeId);
      case "config_option_update":
        return this.#applyConfigOptions(update.configOptions);
    }
  }

  /**
   * @template {Entry} T
   * @param {T} entry
   */
  #addEntry(entry) {
    this.entries.push(entry);
    this.#openEntry = entry;
    return entry;
  }

  /** @param {agent.Content} [content] */
  #appendUserContent(content) {
    if (!content?.type || (content.type === "text" && !content.text)) return;
    /** @type {Prompt} */
    const entry = this.#openEntry?.kind === "user" ? this.#openEntry : this.#addEntry({ kind: "user", text: "", attachments: [], actor: this.#prompt?.actor ?? {} });
    if (content.type === "text") entry.text += (entry.text && "\n") + content.text;
    else entry.attachments.push(describeContent(content));
    if (this.#prompt) this.#prompt.text = entry.text;
    this.changed.add(entry);
  }

  /**
   * @param {Message["kind"]} kind
   * @param {{content?: agent.Content, _meta?: {parentToolCallId?: string}}} update
   */
  #appendChunk(kind, { content, _meta: meta }) {
    // A chunk may carry only _meta, such as token usage.
    const text = !content?.type || content.type === "text" ? content?.text : ` [${describeContent(content)}] `;
    if (!text) return;
    const parent = meta?.parentToolCallId;
    const open = this.#openEntry;
    const continued = open?.kind === kind && open.parent === parent ? open : undefined;
    if (!continued && !String(text).trim()) return;
    /** @type {Message} */
    const entry = continued ?? this.#addEntry({ kind, text: "", parent });
    entry.text += text;
    this.changed.add(entry);
  }

  /** @param {agent.ToolCall} update Absent and null members leave the tool call unchanged. */
  #updateToolCall(update) {
    /** @type {Tool} */
    const entry = this.#tools.get(update.toolCallId) ?? this.#addEntry({ kind: "tool", call: { toolCallId: update.toolCallId } });
    const definedMembers = Object.fromEntries(Object.entries(update).filter(([, value]) => value !== null));
    entry.call = { ...entry.call, ...definedMembers, _meta: { ...entry.call._meta, ...update._meta } };
    this.#tools.set(update.toolCallId, entry);
    this.changed.add(entry);
    return entry;
  }

  /**
   * Returns the tool call of request, merged with the earlier updates of that call.
   * @param {wire.PermissionRequest} request
   * @returns {agent.ToolCall}
   */
  getToolCall(request) {
    return { ...this.#tools.get(request.toolCall?.toolCallId)?.call, ...request.toolCall };
  }

  /** @param {wire.PermissionResolved} resolved */
  #resolvePermission(resolved) {
    const request = this.permissions.get(resolved.requestId);
    if (!request) return;
    this.permissions.delete(resolved.requestId);
    const call = this.getToolCall(request);
    const decision = buildDecision(request, resolved);
    // Qwen Code 0.24 sends no update between an approval and the tool's result.
    if (decision.label === "Approved" && (call.status ?? "pending") === "pending") call.status = "in_progress";
    this.#updateToolCall(call).decision = decision;
  }

  /** @param {wire.TurnEnd} end */
  #endTurn({ promptId, stopReason = "", code, message, usage }) {
    const queued = this.queue.get(promptId);
    if (queued !== undefined) {
      this.queue.delete(promptId);
      const excerpt = truncateText(queued.text, MAX_EXCERPT_LENGTH);
      // The running turn's message stays open, so that it continues as one block.
      const notice = code ? { kind: "error", text: `This prompt did not run: ${excerpt}\n${message}` } : { kind: "notice", text: `Removed from the queue: ${excerpt}` };
      this.entries.push(/** @type {Notice} */ ({ ...notice, prompt: queued }));
      return;
    }
    this.#turns.delete(promptId);
    // Requests that do not belong to this turn stay pending.
    for (const [id, request] of this.permissions) if (request.promptId === promptId) this.permissions.delete(id);
    if (this.#turns.size === 0) this.#stopTools();
    const prompt = this.#prompt?.promptId === promptId && this.#prompt.text && (code || stopReason === "cancelled") ? this.#prompt : undefined;
    if (code) this.#addEntry({ kind: "error", text: message || code, prompt });
    else if (Object.hasOwn(STOP_NOTICES, stopReason)) this.#addEntry({ kind: "notice", text: STOP_NOTICES[stopReason], prompt });
    if (usage && sumTokens(usage) > 0) this.#addEntry({ kind: "turn", promptId, usage });
    this.#openEntry = undefined;
  }

  /** @param {wire.TurnChanges} changes */
  #addChanges(changes) {
    if (changes.fileCount === 0 && !changes.skipped?.length && !changes.undoes) return;
    const last = this.entries.at(-1);
    /** @type {TurnSummary} */
    const summary = last?.kind === "turn" && !last.changes && last.promptId === changes.promptId ? last : this.#addEntry({ kind: "turn" });
    summary.changes = changes;
    for (const entry of [summary, ...markUndoneTurns(changes, this.#changedTurns)]) this.changed.add(entry);
    this.#changedTurns.set(changes.turn, summary);
  }

  #stopTools() {
    for (const { call } of this.#tools.values()) {
      if (call.status !== "completed" && call.status !== "failed") this.#updateToolCall({ toolCallId: call.toolCallId, status: "stopped" });
    }
    this.#tools.clear();
  }

  /** @param {wire.ConfigOption[]} options */
  #applyConfigOptions(options) {
    if (!Array.isArray(options)) return;
    this.model = options.find((option) => option?.category === "model")?.currentValue ?? this.model;
    this.mode = options.find((option) => option?.category === "mode")?.currentValue ?? this.mode;
  }
}
