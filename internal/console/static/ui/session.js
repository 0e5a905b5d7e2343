// The page of one session.

import { hasCode } from "../api/http.js";
import { isDeveloper } from "../api/identity.js";
import { Session } from "../api/session.js";
import { getTitle } from "../api/sessions.js";
import { formatTranscript } from "../model/export.js";
import { createComposer } from "./composer.js";
import { setChildren, createElement, preserveFocus, setText } from "./dom.js";
import { createQueueControls } from "./queue.js";
import { createTranscriptView } from "./transcript.js";
import { saveFile } from "./transfer.js";
import { announceText, showDialog, createButton, createIconButton, formatError, createPlaceholder } from "./widgets.js";

/** @param {import("./shell.js").Context} context */
export function createSessionPage({ workspace, subject, title, actions, signal }) {
  const session = new Session(subject, workspace, signal);
  workspace.lastSessionId = subject;
  const queue = createQueueControls(session);
  const composer = createComposer(session, { stop: queue.stop, maxBodyBytes: workspace.capabilities.limits.maxBodyBytes, onSend: () => transcript.scrollToEnd() });
  const transcript = createTranscriptView({ session, restorePrompt: composer.restorePrompt, signal });
  const barText = createElement("p");
  const reopen = createButton("primary", () => session.loadSession(), "Reopen");
  reopen.dataset.mainFocus = "";
  const bar = createElement("div", { class: "read-only-bar" }, barText, isDeveloper() && [createButton("", () => deleteSession(session), "Delete"), reopen]);
  const page = createElement("div", { class: "session" }, transcript.element, createElement("div", { class: "dock" }, queue.list, isDeveloper() && composer.element, bar));
  const exportButton = createIconButton("download", "Export as Markdown", () => exportSession(session));
  const editButtons = [
    createIconButton("edit", "Rename session", () => renameSession(session)),
    createIconButton("archive", "Close session", () => closeSession(session)),
    createIconButton("trash", "Delete session", () => deleteSession(session)),
  ];
  editButtons[2].classList.add("wide-only");
  actions.append(exportButton, ...editButtons);

  let announced = { turn: "", waiting: 0 };
  function announceChanges() {
    const current = { turn: session.transcript.turn, waiting: session.transcript.permissions.size };
    const last = session.transcript.entries.findLast((entry) => entry.kind !== "turn");
    if (current.waiting > announced.waiting) announceText(`The agent is waiting for ${isDeveloper() ? "your " : ""}approval.`);
    else if (announced.turn && !current.turn) announceText(`The turn has ended. ${last && "text" in last ? last.text.slice(0, 500) : ""}`);
    announced = current;
  }

  function showFailure() {
    const isMissing = hasCode(session.failure, "session_not_found");
    const retry = createButton("", () => dispatchEvent(new HashChangeEvent("hashchange")), "Try again");
    const buttons = !isMissing && createElement("div", { class: "actions" }, retry, isDeveloper() && createButton("", () => deleteSession(session), "Delete"));
    setChildren(page, createPlaceholder("alert", isMissing ? "No such session" : "The session did not open", formatError(session.failure), buttons));
  }

  /** @type {unknown} */
  let shownFailure;
  function renderPage() {
    title.value = session.summary ? getTitle(session.summary) : "Session";
    const isEditable = isDeveloper() && !session.closed;
    exportButton.hidden = !session.ready || Boolean(session.failure);
    for (const button of editButtons) button.hidden = exportButton.hidden || !isEditable;
    if (session.failure !== shownFailure) showFailure();
    if ((shownFailure = session.failure)) return;
    composer.element.hidden = !isEditable;
    bar.hidden = isEditable;
    setText(barText, session.closed ? "This session is closed. Its history is kept." : "You have read-only access.");
    queue.renderQueue();
    composer.renderComposer();
    transcript.renderTranscript();
    if (session.ready) announceChanges();
  }

  let frame = 0;
  function renderFrame() {
    frame = 0;
    if (!signal.aborted) preserveFocus(renderPage);
  }

  renderPage();
  // Render at most once per animation frame.
  session.revision.subscribe(() => (frame ||= requestAnimationFrame(renderFrame)), signal);
  return page;
}

/** @param {Session} session */
async function exportSession(session) {
  const title = getTitle(session.summary);
  const { entries } = await session.readWholeTranscript();
  saveFile(`${[...title].slice(0, 60).join("")}.md`, formatTranscript(title, entries));
}

/** @param {Session} session */
async function renameSession(session) {
  const field = createElement("input", { value: session.summary?.displayName, maxlength: 200, "aria-label": "Name", placeholder: session.summary?.preview });
  const isConfirmed = showDialog("Rename the session", field, "Rename");
  field.select();
  if (await isConfirmed) await session.setDisplayName(field.value.trim());
}

/** @param {Session} session */
async function closeSession(session) {
  const text = "This stops its work, for every client. The history is kept, and you can reopen it.";
  if (await showDialog("Close the session?", createElement("p", { class: "muted" }, text), "Close session")) await session.closeSession();
}

/** @param {Session} session */
async function deleteSession(session) {
  const text = "This deletes its history permanently, for every client. The workspace's files are kept.";
  if (!(await showDialog("Delete the session?", createElement("p", { class: "muted" }, text), "Delete session"))) return;
  await session.deleteSession();
  location.hash = "";
}
