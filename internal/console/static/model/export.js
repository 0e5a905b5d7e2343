// Converts a transcript to a Markdown document.

import { diffLines } from "./diff.js";
import { formatActor } from "./format.js";
import { transformProse } from "./segments.js";
import { formatValue, listToolOutput } from "./tool.js";
import { describeDecision } from "./transcript.js";
import { describeChanges, describeTokens } from "./turn.js";

/**
 * Returns text as one line that Markdown shows literally.
 * @param {string} text
 */
const escapeInline = (text) => text.replaceAll(/\s+/g, " ").replaceAll(/[\\`*_[\]<>#&|~]/g, "\\$&");

/** Matches a backslash escape or a code span, or else captures the start of an HTML tag or an image. */
const ACTIVE_MARKUP = /\\.|(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)|(<(?!https?:\/\/)(?=[a-z/!?])|!(?=\[))/gi;

/**
 * Returns the agent's Markdown with HTML as text and images as links, which is how the console shows them.
 * @param {string} text
 */
function formatAgentText(text) {
  return transformProse(text.trim(), (line) => line.replaceAll(ACTIVE_MARKUP, (match, _, markup) => (markup ? `\\${markup}` : match)));
}

/**
 * @param {string} text
 * @param {string} [language]
 */
function formatCodeBlock(text, language = "") {
  const fence = "`".repeat((text.match(/`+/g) ?? []).reduce((length, run) => Math.max(length, run.length + 1), 3));
  return `${fence}${language}\n${text.replace(/\n$/, "")}\n${fence}`;
}

/** @param {agent.Diff} diff */
function formatDiff({ path, oldText, newText }) {
  const changed = diffLines(oldText ?? "", newText).filter(({ op }) => op !== " ");
  return formatCodeBlock([`--- ${path}`, `+++ ${path}`, ...changed.map(({ op, text }) => op + text.replace(/\r?\n$/, ""))].join("\n"), "diff");
}

/** @param {import("./transcript.js").Tool} entry */
function formatToolCall({ call, decision }) {
  const heading = `**${escapeInline(call.title ?? "Tool call")}** (${escapeInline([decision && describeDecision(decision), call.status].filter(Boolean).join(", "))})`;
  if (decision?.answers) return [heading, decision.answers.map(({ question, answer }) => `- ${escapeInline(question)} **${escapeInline(answer)}**`).join("\n")];
  const output = decision?.isUnanswered ? [] : listToolOutput(call);
  const input = output.every((part) => typeof part === "string") && call.rawInput && formatCodeBlock(formatValue(call.rawInput.command ?? call.rawInput));
  return [heading, input, ...output.map((part) => (typeof part === "string" ? formatCodeBlock(part) : formatDiff(part)))];
}

/**
 * @param {import("./transcript.js").Entry} entry
 * @returns {(string | undefined)[]} The entry's blocks.
 */
function formatEntry(entry) {
  switch (entry.kind) {
    case "user":
      return [
        `## Prompt${entry.actor.user ? ` by ${escapeInline(formatActor(entry.actor))}` : ""}`,
        entry.text && formatCodeBlock(entry.text, "text"),
        ...entry.attachments.map((name) => `Attached: ${escapeInline(name)}`),
      ];
    case "agent":
      return [formatAgentText(entry.text)];
    case "thought":
      return [`**Thoughts**\n\n${formatAgentText(entry.text)}`.replaceAll(/^/gm, "> ")];
    case "tool":
      return formatToolCall(entry);
    case "plan":
      return [entry.steps.map(({ status, content }) => `- [${status === "completed" ? "x" : " "}] ${escapeInline(content)}`).join("\n")];
    case "turn":
      return [
        entry.changes && `${escapeInline(describeChanges(entry.changes))}:`,
        entry.changes?.files.map(({ path, status }) => `- ${escapeInline(path)} (${status})`).join("\n"),
        entry.usage && `*${describeTokens(entry)}*`,
      ];
    default:
      return [`> ${escapeInline(entry.text)}`];
  }
}

/**
 * @param {string} title
 * @param {import("./transcript.js").Entry[]} entries
 */
export function formatTranscript(title, entries) {
  const blocks = entries.flatMap((entry) => {
    try {
      return formatEntry(entry);
    } catch {
      return [formatCodeBlock(formatValue(entry), "json")]; // The daemon does not validate the agent's updates.
    }
  });
  return `${[`# ${escapeInline(title)}`, ...blocks].filter(Boolean).join("\n\n")}\n`;
}
