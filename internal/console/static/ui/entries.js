// The element of each kind of transcript entry.

import { getVisibleName, isDeveloper } from "../api/identity.js";
import { describeDecision } from "../model/transcript.js";
import { setChildren, createElement, escapeInvisible, patchChildren } from "./dom.js";
import { createIcon } from "./icons.js";
import { createMarkdownView } from "./markdown.js";
import { createToolIcon, renderToolInput, renderToolOutput } from "./tool.js";
import { createTurnView } from "./turn.js";
import { createButton, formatError } from "./widgets.js";

/**
 * @typedef {{element: HTMLElement, updateView: () => void}} View
 *
 * @typedef {object} EntryContext
 * @property {import("../api/session.js").Session} session
 * @property {(prompt: import("../model/transcript.js").SentPrompt) => void} restorePrompt
 * @property {AbortSignal} signal
 */

/** @type {Record<string, [import("./icons.js").IconName, string]>} */
const STATUSES = {
  pending: ["circle", "Pending"],
  in_progress: ["spinner", "In progress"],
  completed: ["check", "Done"],
  failed: ["close", "Failed"],
  stopped: ["stop", "Stopped"],
};

/** @param {string} [status] */
function createStatusIcon(status = "") {
  const known = Object.hasOwn(STATUSES, status) ? status : "pending";
  const [name, label] = STATUSES[known];
  return createElement("span", { class: `mark ${known}`, role: "img", "aria-label": label, title: label }, createIcon(name));
}

/** @param {string} name */
const createSpeakerHeading = (name) => createElement("h2", { class: "visually-hidden" }, name);

/**
 * @param {import("../model/transcript.js").Entry} entry
 * @param {EntryContext} context
 * @returns {View}
 */
export function createEntryView(entry, context) {
  const { element, updateView } = buildView(entry, context);
  return {
    element,
    updateView() {
      try {
        updateView();
      } catch {
        // The daemon does not validate the agent's updates, and a malformed update must not break
        // the page.
        setChildren(element, createElement("p", { class: "notice" }, "The agent sent an update that cannot be shown."));
      }
    },
  };
}

/**
 * @param {import("../model/transcript.js").Entry} entry
 * @param {EntryContext} context
 * @returns {View}
 */
function buildView(entry, context) {
  switch (entry.kind) {
    case "user": {
      const element = createElement("div", { class: "user" });
      const createChip = (/** @type {string} */ name) => createElement("span", { class: "chip" }, createIcon("file"), escapeInvisible(name));
      const author = getVisibleName(entry.actor);
      const heading = author ? createElement("h2", { class: "author" }, author) : createSpeakerHeading("Prompt");
      return { element, updateView: () => setChildren(element, heading, createElement("p", { dir: "auto" }, entry.text), entry.attachments.map(createChip)) };
    }
    case "agent": {
      const text = createMarkdownView();
      const element = createElement("div", { class: entry.parent ? "agent nested" : "agent" }, createSpeakerHeading("Agent"), text.element);
      return { element, updateView: () => text.showText(entry.text) };
    }
    case "thought": {
      const text = createMarkdownView();
      const element = createElement("details", { class: "thought" }, createElement("summary", {}, createIcon("think"), "Thoughts", createIcon("chevron")), text.element);
      const updateView = () => void (element.open && text.showText(entry.text));
      element.addEventListener("toggle", updateView);
      return { element, updateView };
    }
    case "tool":
      return createToolView(entry);
    case "plan": {
      const element = createElement("div", { class: "plan" });
      const createStep = (/** @type {agent.PlanEntry} */ { status, content }) => createElement("li", {}, createStatusIcon(status), createElement("span", {}, content));
      return { element, updateView: () => setChildren(element, createElement("p", { class: "eyebrow" }, "Plan"), createElement("ol", {}, entry.steps.map(createStep))) };
    }
    case "turn":
      return createTurnView(entry, context);
    default: {
      const { kind, text, prompt } = entry;
      const restore = prompt && isDeveloper() && createButton("link restore", () => context.restorePrompt(prompt), "Restore the prompt");
      return { element: createElement("p", { class: kind }, kind !== "notice" && createIcon("alert"), createElement("span", {}, formatError(text)), restore), updateView() {} };
    }
  }
}

/**
 * Creates the view of a tool call. The body is built only while it is expanded. An edit, a failure,
 * answers or a running command's output expand it automatically, once.
 * @param {import("../model/transcript.js").Tool} entry
 * @returns {View}
 */
function createToolView(entry) {
  const summary = createElement("summary");
  const body = createElement("div", { class: "body" });
  const element = createElement("details", { class: entry.call._meta?.parentToolCallId ? "tool nested" : "tool" }, summary, body);
  let opened = false;
  /** @type {agent.ToolCall | undefined} */
  let renderedCall;

  function updateView() {
    const { call, decision } = entry;
    const title = createElement("span", { class: "title" }, escapeInvisible(call.title ?? "Tool call"));
    const isRunning = call.status === "in_progress";
    const state = [decision && describeDecision(decision, getVisibleName), isRunning && "In progress"].filter(Boolean).join(" · ");
    setChildren(summary, createIcon("chevron"), createToolIcon(call), title, state && createElement("span", { class: "decision" }, state), createStatusIcon(call.status));
    const edited = call.status === "completed" && call.content?.some((part) => part.type === "diff");
    const hasLiveOutput = isRunning && call.kind === "execute" && Boolean(call.content?.length);
    if (!opened && (edited || hasLiveOutput || decision?.answers || (call.status === "failed" && !decision))) element.open = opened = true;
    if (!element.open || renderedCall === call) return;
    renderedCall = call;
    const parts = renderToolBody(entry);
    if (parts.length === 0) parts.push(createElement("p", { class: "muted" }, isRunning ? "No output yet." : "No output."));
    // A command's output grows in place. Other parts have listeners that belong to one update.
    if (call.kind === "execute") patchChildren(body, createElement("div", {}, parts));
    else setChildren(body, parts);
  }

  element.addEventListener("toggle", updateView);
  return { element, updateView };
}

/**
 * @param {import("../model/transcript.js").Tool} entry
 * @returns {HTMLElement[]}
 */
function renderToolBody({ call, decision }) {
  if (decision?.answers) {
    const rows = decision.answers.flatMap(({ question, answer }) => [createElement("dt", {}, question), createElement("dd", {}, answer)]);
    return [createElement("dl", { class: "answers" }, rows)];
  }
  // Qwen Code's output for a request that nobody answered says that the user cancelled it.
  return [...renderToolInput(call), ...(decision?.isUnanswered && call.status === "failed" ? [] : renderToolOutput(call))];
}
