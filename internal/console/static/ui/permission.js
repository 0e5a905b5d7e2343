// The card on which a user answers a permission request, or the agent's questions.

import { isDeveloper } from "../api/identity.js";
import { createElement, escapeInvisible } from "./dom.js";
import { createIcon } from "./icons.js";
import { createQuestionForm } from "./questions.js";
import { renderToolInput, renderToolOutput } from "./tool.js";
import { runAction, createButton } from "./widgets.js";

/** A new card ignores clicks briefly, because it may have replaced a card that another client answered. */
const CLICK_GUARD_MS = 400;
/** The start of a longer body may be out of view while the buttons are in view. */
const MAX_SHORT_BODY = { lines: 8, characters: 300 };
const KIND_ORDER = ["allow_once", "reject_once", "allow_always", "reject_always"];

/** @type {Map<string | undefined, string>} */
const HEADINGS = new Map([
  ["execute", "Run this command?"],
  ["edit", "Apply this change?"],
  ["switch_mode", "Go ahead with this plan?"],
]);

/**
 * @param {wire.PermissionRequest} request
 * @param {agent.ToolCall} call
 * @param {(ballot: import("../api/session.js").Ballot) => Promise<void>} sendBallot
 */
export function createPermissionCard(request, call, sendBallot) {
  const options = request.options.toSorted((a, b) => KIND_ORDER.indexOf(a.kind) - KIND_ORDER.indexOf(b.kind));
  const { heading, body, getAnswers } = buildCardContent(request, call);
  // Highlight the allow_once option only if it is unique.
  const soleAllow = options.filter(({ kind }) => kind === "allow_once").length === 1;

  const buttons = options.map(({ optionId, name, kind }) => {
    const style = kind === "allow_once" && soleAllow ? "primary" : kind.endsWith("always") ? "persistent" : "";
    const sendVote = () => sendBallot({ outcome: { outcome: "selected", optionId }, answers: kind.startsWith("allow") ? getAnswers?.() : undefined });
    return Object.assign(createButton(style, () => runAction(actions, sendVote), escapeInvisible(name)), { disabled: true });
  });
  const content = createElement("div", { class: "body" }, body);
  const waiting = createElement("span", { class: "muted" }, "Waiting for a developer's answer.");
  const tally = createElement("span", { class: "tally muted", role: "status" });
  /** @type {HTMLElement} */
  const actions = createElement("div", { class: "actions" }, describeSubject(call, content), isDeveloper() ? buttons : waiting, tally);
  setTimeout(() => buttons.forEach((each) => (each.disabled = false)), CLICK_GUARD_MS);

  return createElement(
    "div",
    { class: "permission", role: "group", "aria-label": "Permission request" },
    createElement("h2", {}, createIcon(getAnswers ? "message" : "shield"), heading),
    content,
    actions,
  );
}

/**
 * Returns a line that names what a long body is about, to stand beside the buttons.
 * @param {agent.ToolCall} call
 * @param {HTMLElement} body
 */
function describeSubject(call, body) {
  const text = body.textContent ?? "";
  const isShort = text.length <= MAX_SHORT_BODY.characters && text.split("\n").length <= MAX_SHORT_BODY.lines;
  if (isShort || body.querySelector("fieldset")) return false;
  const paths = [...body.querySelectorAll(".diff .path")].map((path) => path.textContent);
  return createElement("p", { class: paths.length > 0 ? "subject" : "subject clipped" }, paths.join("\n") || escapeInvisible(call.title ?? ""));
}

/**
 * @param {wire.PermissionRequest} request
 * @param {agent.ToolCall} call
 * @returns {{heading: string, body: import("./dom.js").Child[], getAnswers?: () => Record<string, string>}}
 */
function buildCardContent({ questions, requestId = "" }, call) {
  const heading = HEADINGS.get(call.kind) ?? "Allow this tool call?";
  try {
    if (questions?.length) return { heading: "The agent asks", ...createQuestionForm(questions, requestId) };
    const shown = [...renderToolInput(call), ...renderToolOutput(call)];
    const selfEvident = HEADINGS.has(call.kind) && shown.some((part) => part.matches(".diff, .command, .markdown"));
    return { heading, body: [!selfEvident && createElement("p", { class: "title" }, escapeInvisible(call.title ?? "")), ...shown] };
  } catch {
    // Even a malformed request is shown in full.
    return { heading, body: [createElement("pre", {}, escapeInvisible(JSON.stringify(call, null, 2)))] };
  }
}
