// Shows the end of a transcript. Earlier entries become elements only on request,
// so that a long session costs the page no more than a short one.

import { isDeveloper } from "../api/identity.js";
import { syncChildren, createElement, createKeyedList, preserveFocus, setText } from "./dom.js";
import { createEntryView } from "./entries.js";
import { createIcon } from "./icons.js";
import { createPermissionCard } from "./permission.js";
import { createButton, createIconButton, createPlaceholder } from "./widgets.js";

/** @typedef {import("../model/transcript.js").Entry} Entry */

const ENTRIES_PER_PAGE = 60;
const NEAR_END_PX = 40;

/** @param {import("./entries.js").EntryContext} context */
export function createTranscriptView(context) {
  const { session, signal } = context;
  const earlier = createButton("earlier", showEarlier, "Show earlier messages");
  const entries = createElement("div", { class: "entries" });
  const cards = createElement("div", { class: "entries" });
  const working = createElement("p", { class: "activity" }, createIcon("spinner"), "Working");
  const loading = createPlaceholder("spinner", "Loading the session");
  const empty = createPlaceholder("message", "What shall we work on?", "Send a prompt below. The turn continues if you close this tab.");
  const emptyForViewer = createPlaceholder("message", "No prompt yet");
  const column = createElement("div", { class: "column" });
  const scroller = createElement("section", { class: "transcript", tabindex: 0, "aria-label": "Transcript" }, column);
  const jump = createIconButton("down", "Jump to the end", scrollToEnd);
  jump.className = "jump square";
  const cue = createButton("jump cue", showFirstCard, createIcon("shield"), "Approval needed", createIcon("down"));
  jump.hidden = cue.hidden = true;

  /** @type {WeakMap<Entry, () => void>} */
  const updaters = new WeakMap();
  const showEntries = createKeyedList(
    entries,
    (/** @type {Entry} */ entry) => entry,
    (entry) => {
      const { element, updateView } = createEntryView(entry, context);
      updaters.set(entry, updateView);
      updateView();
      return element;
    },
  );
  const showCards = createKeyedList(
    cards,
    (/** @type {import("../model/transcript.js").Pending} */ request) => request.requestId,
    (request) => createPermissionCard(request, session.transcript.getToolCall(request), (ballot) => session.sendVote(request.requestId, ballot)),
  );

  let renderedTranscript = session.transcript;
  let first = 0; // The entries from first up to end have elements.
  let end = 0;
  let pinned = true;
  let lastTop = 0;
  let isCardVisible = false;

  /** @param {boolean} value */
  function setPinned(value) {
    if (value === pinned) return;
    pinned = value;
    if (pinned) renderTranscript();
    else updateJumpButtons();
  }

  function updateJumpButtons() {
    preserveFocus(() => {
      cue.hidden = pinned || isCardVisible || !cards.hasChildNodes();
      jump.hidden = pinned || !cue.hidden;
    }, () => scroller);
  }

  function showFirstCard() {
    scrollToEnd();
    cards.scrollIntoView({ block: "nearest" });
  }

  function scrollToEnd() {
    setPinned(true);
    scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
  }

  function showEarlier() {
    if (first === 0) return session.loadFullHistory();
    const anchor = /** @type {Element} */ (entries.firstElementChild);
    const before = anchor.getBoundingClientRect().top;
    setPinned(false);
    first = Math.max(first - ENTRIES_PER_PAGE, 0);
    renderTranscript();
    scroller.scrollTop += anchor.getBoundingClientRect().top - before;
  }

  function renderTranscript() {
    const { transcript, ready } = session;
    if (!ready) return syncChildren(column, [loading]);
    if (transcript !== renderedTranscript) {
      renderedTranscript = transcript;
      first = end = 0;
      pinned = true;
    }
    const count = transcript.entries.length;
    if (pinned && count - first > 2 * ENTRIES_PER_PAGE) first = count - ENTRIES_PER_PAGE;
    // While the user is scrolled up, defer rendering a large number of new entries.
    if (pinned || count - first <= 10 * ENTRIES_PER_PAGE) end = count;

    for (const entry of transcript.changed) updaters.get(entry)?.();
    transcript.changed.clear();
    const pending = [...transcript.permissions.values()];
    const onCard = new Set(pending.map((request) => request.toolCall?.toolCallId));
    showEntries(transcript.entries.slice(first, end).filter((entry) => entry.kind !== "tool" || !onCard.has(entry.call.toolCallId)));

    preserveFocus(() => showCards(pending), () => scroller);
    pending.forEach(({ votesNeeded }, i) => {
      const tally = cards.children[i].querySelector(".tally");
      if (tally && votesNeeded) setText(tally, `Votes still needed: ${votesNeeded}`);
    });
    updateJumpButtons();
    column.classList.toggle("closed-session", session.closed);

    setText(earlier, first > 0 ? "Show earlier messages" : "Load the whole history");
    preserveFocus(() => (earlier.hidden = first === 0 && !transcript.partial), () => scroller);
    working.hidden = !transcript.turn || pending.length > 0;
    syncChildren(column, count > 0 || transcript.turn || session.closed ? [earlier, entries, cards, working] : [isDeveloper() ? empty : emptyForViewer]);
  }

  // Unpin only on an upward scroll, because growing content also moves the end out of view.
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX) setPinned(true);
    else if (scroller.scrollTop < lastTop) setPinned(false);
    lastTop = scroller.scrollTop;
  });
  // Unpin when the user expands an entry, so that it stays in view.
  scroller.addEventListener("click", (event) => {
    const expander = /** @type {Element} */ (event.target).closest("details:not([open]) > summary, .expand");
    if (expander && scroller.scrollHeight > scroller.clientHeight) setPinned(false);
  }, { capture: true });
  const resizeObserver = new ResizeObserver(() => pinned && scrollToEnd());
  resizeObserver.observe(column);
  resizeObserver.observe(scroller);
  const cardObserver = new IntersectionObserver((changes) => {
    isCardVisible = changes[changes.length - 1].isIntersecting;
    updateJumpButtons();
  }, { root: scroller, rootMargin: `0px 0px -${NEAR_END_PX}px` });
  cardObserver.observe(cards);
  signal.addEventListener("abort", () => [resizeObserver, cardObserver].forEach((observer) => observer.disconnect()));

  return { element: createElement("div", { class: "viewport" }, scroller, jump, cue), renderTranscript, scrollToEnd };
}
