// The sidebar's list of sessions, with its search and its filter.

import { getTitle, SessionList } from "../api/sessions.js";
import { createElement, createKeyedList, preserveFocus, setText } from "./dom.js";
import { getCurrentRoute, buildHref } from "./route.js";
import { createButton } from "./widgets.js";

const SEARCH_DELAY_MS = 200;

/**
 * @param {wire.SessionSummary} summary
 * @returns {[style: string, label: string]}
 */
function getSessionState(summary) {
  if (summary.damaged) return ["failed", "Damaged"];
  if (summary.closed) return ["closed", "Closed"];
  if (summary.pendingInteractionCount > 0) return ["waiting", "Waiting for approval"];
  if (summary.hasActivePrompt) return ["working", "Working"];
  return summary.hasTurnError ? ["failed", "Turn failed"] : ["idle", "Idle"];
}

/** @param {string} time */
function formatAge(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 60 / 24)} d`;
}

/**
 * @param {HTMLAnchorElement} link
 * @param {wire.SessionSummary} summary
 */
function updateLink(link, summary) {
  const { page, subject } = getCurrentRoute();
  const [name, time, state] = link.children;
  const [style, label] = getSessionState(summary);
  setText(name, (link.title = getTitle(summary)));
  setText(time, formatAge(summary.updatedAt));
  setText(state, label);
  state.className = `state ${style}`;
  link.ariaCurrent = page === "session" && subject === summary.sessionId ? "page" : null;
}

/**
 * @param {SessionList} allSessions
 * @param {AbortSignal} signal
 */
export function createSessionList(allSessions, signal) {
  const search = createElement("input", { type: "search", placeholder: "Search", "aria-label": "Search sessions" });
  const states = [["", "All"], ["false", "Open"], ["true", "Closed"]].map(([value, label]) => createElement("option", { value }, label));
  const closed = createElement("select", { "aria-label": "Filter sessions", change: applyFilter }, states);
  const list = createElement("ul", { "aria-label": "Sessions", keydown: moveFocus });
  const emptyNote = createElement("p", { class: "muted none", role: "status" });
  const more = createButton("quiet", showOlder, "Show older sessions");
  const showRows = createKeyedList(
    list,
    (/** @type {wire.SessionSummary} */ summary) => summary.sessionId,
    ({ sessionId }) => createElement("li", {}, createElement("a", { href: buildHref("session", sessionId) }, createElement("bdi"), createElement("time"), createElement("span"))),
  );
  const getLinks = () => [...list.querySelectorAll("a")];
  let sessions = allSessions;
  let filterLifetime = new AbortController();
  let searchTimer = 0;
  /** The index of the first row that "Show older sessions" has requested. */
  let firstOlderIndex = 0;

  function showOlder() {
    firstOlderIndex = list.childElementCount;
    sessions.loadNextPage();
  }

  function applyFilter() {
    filterLifetime.abort();
    filterLifetime = new AbortController();
    const filterSignal = AbortSignal.any([signal, filterLifetime.signal]);
    const filter = Object.entries({ search: search.value.trim(), closed: closed.value }).filter(([, value]) => value);
    sessions = filter.length > 0 ? new SessionList(Object.fromEntries(filter)) : allSessions;
    if (sessions !== allSessions) void sessions.pollSummaries(filterSignal);
    sessions.summaries.subscribe(renderList, filterSignal);
  }

  /**
   * The list is one tab stop, and the arrow keys move within it.
   * @param {KeyboardEvent} event
   */
  function moveFocus(event) {
    const links = getLinks();
    const index = links.indexOf(/** @type {HTMLAnchorElement} */ (event.target));
    const target = links[{ ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: links.length - 1 }[event.key] ?? -1];
    if (!target) return;
    event.preventDefault();
    target.focus();
  }

  function updateTabStop() {
    const links = getLinks();
    const tabStop = links.find((link) => link === document.activeElement) ?? links.find((link) => link.ariaCurrent) ?? links[0];
    for (const link of links) link.tabIndex = link === tabStop ? 0 : -1;
  }

  function renderList() {
    const summaries = sessions.summaries.value;
    if (!summaries) return void (more.hidden = true);
    const wasMoreFocused = document.activeElement === more;
    preserveFocus(() => {
      showRows(summaries);
      more.hidden = !sessions.hasMore;
    }, () => getLinks()[0] ?? search);
    const links = getLinks();
    links.forEach((link, i) => updateLink(link, summaries[i]));
    if (wasMoreFocused && firstOlderIndex > 0) links[firstOlderIndex]?.focus();
    if (links.length > firstOlderIndex) firstOlderIndex = 0;
    updateTabStop();
    setText(emptyNote, summaries.length > 0 ? "" : sessions === allSessions ? "No sessions yet." : "No session matches.");
  }

  search.addEventListener("input", () => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(applyFilter, SEARCH_DELAY_MS);
  });
  list.addEventListener("focusin", updateTabStop);
  addEventListener("hashchange", renderList, { signal });
  applyFilter();
  return [createElement("div", { class: "filter", role: "search" }, search, closed), createElement("div", { class: "sessions" }, list, emptyNote, more)];
}
