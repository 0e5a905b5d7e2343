// Token usage: a meter of today's against the budget, and a page by day and by user.

import { callApi } from "../api/http.js";
import { formatCount, formatQuantity, sumTokens } from "../model/format.js";
import { createElement, patchChildren, setChildren } from "./dom.js";
import { createNote, createPlaceholder, createSection, formatError } from "./widgets.js";

const PERIOD_DAYS = 30;
/** The fraction of the budget at which the daemon warns. */
const WARNING_FRACTION = 0.8;

/** @typedef {{inputTokens: number, outputTokens: number, cachedTokens?: number}} Tokens */

/** @param {wire.UsageReport} usage */
function createMeter({ today, budgetTokensPerDay: budget }) {
  const used = sumTokens(today);
  const text = budget ? `${formatCount(used)} of ${formatCount(budget)} tokens today` : `${formatQuantity(used, "token")} today`;
  const level = !budget || used < budget * WARNING_FRACTION ? "" : used < budget ? "high" : "exhausted";
  return [createElement("span", {}, text), Boolean(budget) && createElement("progress", { class: level, value: used, max: budget, "aria-label": "Daily budget" })];
}

/**
 * @param {import("../api/sessions.js").SessionList} sessions
 * @param {AbortSignal} signal
 */
export function createBudgetMeter(sessions, signal) {
  const element = createElement("div", { class: "meter", hidden: true });
  async function refreshMeter() {
    /** @type {wire.UsageReport} */
    const usage = await callApi("GET", "workspace/usage?days=1", { passive: true, signal });
    element.hidden = !usage.budgetTokensPerDay && sumTokens(usage.today) === 0;
    patchChildren(element, createElement("div", {}, createMeter(usage)));
  }
  // The budget and the date change without a turn, so this follows every poll.
  sessions.summaries.subscribe((summaries) => summaries && !document.hidden && refreshMeter().catch(() => {}), signal); // The connection badge shows the failure.
  return element;
}

/**
 * @param {string[]} headings The headings of the columns before the token counts.
 * @param {[cells: string[], tokens: Tokens][]} rows
 */
function createUsageTable(headings, rows) {
  if (rows.length === 0) return createNote(`No usage in the last ${PERIOD_DAYS} days.`);
  const head = createElement("tr", {}, [...headings, "Input", "Cached", "Output"].map((text) => createElement("th", { scope: "col" }, text)));
  const body = rows.map(([cells, { inputTokens, cachedTokens = 0, outputTokens }]) => {
    return createElement("tr", {}, [...cells, ...[inputTokens, cachedTokens, outputTokens].map(formatCount)].map((text) => createElement("td", {}, text)));
  });
  return createElement("table", { class: "figures" }, createElement("thead", {}, head), createElement("tbody", {}, body));
}

/**
 * Returns a row for each user, and one for the rest of the workspace's tokens. The agent does not report
 * a cancelled request, so only the workspace's count has it.
 * @param {wire.UsageReport} usage
 * @returns {[cells: string[], tokens: Tokens][]}
 */
function listUserRows({ users, days }) {
  const [inputTokens, cachedTokens, outputTokens] = /** @type {const} */ (["inputTokens", "cachedTokens", "outputTokens"]).map((member) => {
    const sumRows = (/** @type {Tokens[]} */ rows) => rows.reduce((sum, row) => sum + (row[member] ?? 0), 0);
    return Math.max(sumRows(days) - sumRows(users), 0);
  });
  /** @type {ReturnType<typeof listUserRows>} */
  const rows = users.map((row) => [[row.user || "Started by the agent", formatCount(row.turns)], row]);
  if (inputTokens + outputTokens > 0) rows.push([["No user", "–"], { inputTokens, cachedTokens, outputTokens }]);
  return rows;
}

/** @param {wire.UsageReport} usage */
function createUsageSections(usage) {
  const resetTime = new Date(usage.resetsAt).toLocaleString("en", { weekday: "long", hour: "numeric", minute: "2-digit" });
  const note = createElement("span", { class: "muted" }, `${usage.budgetTokensPerDay ? "" : "There is no budget. "}The count restarts on ${resetTime}.`);
  return [
    createSection("Today", createElement("div", { class: "meter" }, createMeter(usage), note)),
    createSection(`By user, last ${PERIOD_DAYS} days`, createUsageTable(["User", "Turns"], listUserRows(usage))),
    createSection("By day (UTC)", createUsageTable(["Date"], usage.days.map((row) => [[row.date], row]))),
  ];
}

/** @param {import("./shell.js").Context} context */
export function createUsagePage({ workspace, title, signal }) {
  title.value = "Usage";
  const column = createElement("div", { class: "column" }, createPlaceholder("spinner", "Loading"));
  /** @param {boolean} passive */
  async function refreshUsage(passive) {
    const usage = await callApi("GET", `workspace/usage?days=${PERIOD_DAYS}`, { passive, signal });
    patchChildren(column, createElement("div", {}, createUsageSections(usage)));
  }
  refreshUsage(false).then(
    () => workspace.sessions.summaries.subscribe(() => document.hidden || refreshUsage(true).catch(() => {}), signal),
    (error) => setChildren(column, createPlaceholder("alert", "The usage cannot be shown", formatError(error))),
  );
  return createElement("div", { class: "page", tabindex: 0, role: "region", "aria-label": "Usage" }, column);
}
