// Numbered lines, for files and diffs.

import { diffLines, splitLines } from "../model/diff.js";
import { formatCount } from "../model/format.js";
import { parsePatch } from "../model/patch.js";
import { createElement, escapeInvisible, preserveFocus } from "./dom.js";
import { createCopyButton } from "./transfer.js";
import { createButton } from "./widgets.js";

/** @typedef {import("../model/diff.js").Line} Line */

const CONTEXT_LINES = 3;
const LINES_PER_GROUP = 200;
const TAGS = /** @type {const} */ ({ " ": "div", "+": "ins", "-": "del" });

/**
 * Returns lines in groups, which the browser lays out only when they come into view.
 * @param {Line[]} lines
 */
function createLineGroups(lines) {
  const result = [];
  for (let start = 0; start < lines.length; start += LINES_PER_GROUP) {
    const rows = lines.slice(start, start + LINES_PER_GROUP).map(({ op, text, before, after }) => {
      // A row keeps its line feed, without which a copied selection would lack the blank lines.
      return createElement(TAGS[op], { "data-line": after ?? before }, escapeInvisible(text.replace(/\r\n$/, "\n")));
    });
    result.push(createElement("div", { class: lines.length > LINES_PER_GROUP ? "lines lazy" : "lines" }, rows));
  }
  return result;
}

/**
 * @param {string} text
 * @param {number} [firstLine] Without it, the lines have no numbers.
 */
export function createFileLines(text, firstLine) {
  return createLineGroups(splitLines(text).map((line, i) => ({ op: " ", text: line, after: firstLine && firstLine + i })));
}

/**
 * @param {number} additions
 * @param {number} deletions
 */
export function createLineCounts(additions, deletions) {
  return [createElement("span", { class: "added" }, `+${formatCount(additions)}`), createElement("span", { class: "removed" }, `−${formatCount(deletions)}`)];
}

/** @param {string} patch git's unified diff of one file. */
export function createPatchView(patch) {
  const hunks = parsePatch(patch).flatMap(({ heading, lines }) => [createElement("p", { class: "hunk" }, escapeInvisible(heading)), ...createLineGroups(lines)]);
  return createElement("div", { class: "code" }, hunks);
}

/**
 * Shows every changed line. Unchanged lines are collapsed, except CONTEXT_LINES around each change.
 * @param {agent.Diff} diff
 */
export function createDiffView({ path, oldText, newText }) {
  const lines = diffLines(oldText ?? "", newText);
  const code = createElement("div", { class: "code", tabindex: -1 });
  let renderedCount = 0;
  for (let start = 0, end = 0; start < lines.length; start = ++end) {
    while (lines[end]?.op === " ") end++;
    const from = start === 0 ? 0 : start + CONTEXT_LINES;
    const to = end === lines.length ? end : end - CONTEXT_LINES;
    if (to - from < 2) continue;
    const expandLines = () => preserveFocus(() => expandButton.replaceWith(...createLineGroups(lines.slice(from, to))), () => code);
    const expandButton = createButton("expand", expandLines, `Show ${formatCount(to - from)} unchanged lines`);
    code.append(...createLineGroups(lines.slice(renderedCount, from)), expandButton);
    renderedCount = to;
  }
  code.append(...createLineGroups(lines.slice(renderedCount)));

  const countLines = (/** @type {string} */ op) => lines.filter((line) => line.op === op).length;
  const caption = createElement(
    "figcaption",
    {},
    createElement("span", { class: "path" }, escapeInvisible(path)),
    createElement("span", { class: "muted" }, describeInvisibleChange(oldText ?? "", newText)),
    createLineCounts(countLines("+"), countLines("-")),
    createCopyButton("Copy the new text", () => newText),
  );
  return createElement("figure", { class: "diff" }, caption, code);
}

/**
 * Describes a change of line endings, which the diff lines do not show.
 * @param {string} before
 * @param {string} after
 */
function describeInvisibleChange(before, after) {
  if (!before || !after) return "";
  if (before.includes("\r\n") !== after.includes("\r\n")) return "line endings change";
  if (before.endsWith("\n") === after.endsWith("\n")) return "";
  return after.endsWith("\n") ? "final newline added" : "final newline removed";
}
