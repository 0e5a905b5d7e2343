// The end of a turn in the transcript: its tokens, the files that it changed, and its undo.

import { fetchDiff, previewUndo, undoTurn } from "../api/changes.js";
import { hasCode } from "../api/http.js";
import { getVisibleName, isDeveloper } from "../api/identity.js";
import { formatCount, formatQuantity } from "../model/format.js";
import { describeChanges, describeTokens } from "../model/turn.js";
import { createElement, escapeInvisible, preserveFocus, setText } from "./dom.js";
import { createFileChange, createOmissionNote, selectExpandedFiles } from "./filechanges.js";
import { createIcon } from "./icons.js";
import { createButton, createNote, formatError, showDialog } from "./widgets.js";

/** A longer list would move the agent's answer and the Undo button out of view. */
const INITIAL_FILE_COUNT = 8;
const AMBIGUITY_TEXT = "The turn overlapped another turn or was interrupted, so some of these changes may not be its own.";

/** @param {wire.TurnChanges} changes */
const getRevertVerb = ({ undoes, redo }) => (undoes && !redo ? "Redo" : "Undo");

/**
 * @param {import("../model/turn.js").TurnSummary} entry
 * @param {import("./entries.js").EntryContext} context
 * @returns {import("./entries.js").View}
 */
export function createTurnView(entry, { signal }) {
  const tokens = createElement("p", { class: "tokens muted" });
  const element = createElement("div", { class: "turn" }, tokens);
  /** @type {ReturnType<typeof createChangesView> | undefined} */
  let changesView;

  function updateView() {
    const { usage, changes, isUndone = false } = entry;
    setText(tokens, describeTokens(entry));
    if (usage) tokens.title = `Input: ${formatCount(usage.inputTokens)}, of which ${formatCount(usage.cachedTokens)} cached. Output: ${formatCount(usage.outputTokens)}.`;
    if (changes && !changesView) element.prepend((changesView = createChangesView(changes, signal)).element);
    changesView?.setUndone(isUndone);
  }
  return { element, updateView };
}

/**
 * @param {wire.TurnChanges} changes
 * @param {AbortSignal} signal
 */
function createChangesView(changes, signal) {
  const { files, skipped = [] } = changes;
  const title = describeChanges(changes, getVisibleName);
  const undo = createButton("quiet undo", () => confirmUndo(changes, signal), createIcon("undo"), getRevertVerb(changes));
  const undone = createElement("span", { class: "badge" }, "Undone");
  const header = createElement("div", { class: "header", tabindex: -1 }, createElement("span", {}, title), undone, undo);
  const createRow = (/** @type {wire.FileChange} */ file) => createFileChange(file, (path) => fetchDiff({ turn: changes, path }, { signal }));
  const remainingFiles = files.slice(INITIAL_FILE_COUNT);
  const more = createButton("expand", showRemainingFiles, `Show ${formatQuantity(remainingFiles.length, "more file")}`);

  function showRemainingFiles() {
    const rows = remainingFiles.map(createRow);
    preserveFocus(() => more.replaceWith(...rows), () => rows[0].querySelector("summary"));
  }

  const element = createElement(
    "div",
    { class: "changes", role: "group", "aria-label": title },
    header,
    files.slice(0, INITIAL_FILE_COUNT).map(createRow),
    remainingFiles.length > 0 && more,
    createOmissionNote(changes),
    files.some((file) => file.ambiguous) && createNote(AMBIGUITY_TEXT),
    skipped.length > 0 && createNote(`Too large or unreadable, so not recorded: ${escapeInvisible(skipped.join(", "))}`),
  );
  return {
    element,
    /** @param {boolean} isUndone */
    setUndone(isUndone) {
      undone.hidden = !isUndone;
      preserveFocus(() => (undo.hidden = isUndone || files.length === 0 || !isDeveloper()), () => header);
    },
  };
}

/**
 * @param {wire.TurnChanges} changes
 * @param {AbortSignal} signal
 */
async function confirmUndo(changes, signal) {
  const verb = getRevertVerb(changes);
  const preview = await previewUndo(changes, signal).catch(async (error) => {
    if (!hasCode(error, "undo_conflict")) throw error;
    await showDialog("The changes cannot be reverted", createElement("p", { class: "error" }, escapeInvisible(formatError(error))));
  });
  if (!preview) return;
  const { diffs = [] } = preview;
  const expandedFiles = selectExpandedFiles(diffs);
  const rows = diffs.map((file) => Object.assign(createFileChange(file), { open: expandedFiles.has(file) }));
  // The daemon's message for an ambiguous undo advises a command-line flag.
  const ambiguity = preview.ambiguity ? [AMBIGUITY_TEXT] : [];
  const content = createElement(
    "div",
    { class: "stack" },
    createElement("p", { class: "muted" }, `This changes ${formatQuantity(preview.fileCount, "file")} as shown. Later changes are kept.`),
    [...ambiguity, ...(preview.warnings ?? [])].map((text) => createElement("p", { class: "warning" }, formatError(text))),
    createElement("div", { class: "changes scrollable", tabindex: 0, role: "group", "aria-label": "Files" }, rows, createOmissionNote(preview)),
  );
  if (await showDialog(`${verb} the changes?`, content, preview.ambiguity ? `${verb} anyway` : verb)) await undoTurn(changes, Boolean(preview.ambiguity));
}
