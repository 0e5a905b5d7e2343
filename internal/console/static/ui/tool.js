// A tool call's input and output, rendered identically in the transcript and on a permission card.

import { formatValue, listToolOutput } from "../model/tool.js";
import { createDiffView } from "./code.js";
import { createElement, escapeInvisible } from "./dom.js";
import { createIcon } from "./icons.js";
import { createMarkdownView } from "./markdown.js";

/** @type {Map<string | undefined, import("./icons.js").IconName>} */
const ICONS = new Map([
  ["read", "file"],
  ["edit", "edit"],
  ["search", "search"],
  ["execute", "execute"],
  ["think", "think"],
]);

/** @param {agent.ToolCall} call */
export const createToolIcon = (call) => createIcon(ICONS.get(call.kind) ?? "tool");

/**
 * @param {string} style
 * @param {string} text
 */
const createBlock = (style, text) => createElement("pre", { class: style, tabindex: 0 }, escapeInvisible(text));

/**
 * Renders every argument, unless the call has a diff that shows their effect.
 * @param {agent.ToolCall} call
 */
export function renderToolInput({ rawInput, content, kind }) {
  if (!rawInput || content?.some((part) => part.type === "diff")) return [];
  if (typeof rawInput !== "object") return [createBlock("arguments", formatValue(rawInput))];
  const rest = { ...rawInput };
  const parts = [];
  if (typeof rest.command === "string") {
    parts.push(createBlock("command", rest.command));
    delete rest.command;
    if (rest.is_background === false) delete rest.is_background;
  }
  if (kind === "switch_mode" && typeof rest.plan === "string") {
    const plan = createMarkdownView();
    plan.showText(rest.plan);
    parts.push(plan.element);
    delete rest.plan;
  }
  const rows = Object.entries(rest).flatMap(([name, value]) => [createElement("dt", {}, escapeInvisible(name)), createElement("dd", {}, escapeInvisible(formatValue(value)))]);
  return rows.length > 0 ? [...parts, createElement("dl", { class: "arguments" }, rows)] : parts;
}

/** @param {agent.ToolCall} call */
export const renderToolOutput = (call) => listToolOutput(call).map((part) => (typeof part === "string" ? createBlock("output", part) : createDiffView(part)));
