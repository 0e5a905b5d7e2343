// A list of changed files, each of which expands to its diff.

import { formatQuantity } from "../model/format.js";
import { createLineCounts, createPatchView } from "./code.js";
import { createElement, escapeInvisible, preserveFocus, setChildren } from "./dom.js";
import { createIcon } from "./icons.js";
import { createButton, createNote, formatError } from "./widgets.js";

/** Files start expanded until they have this many changed lines in all. */
const MAX_EXPANDED_LINES = 1000;

/** @param {wire.FileChange} file */
function createFileLabel({ path, oldPath, status, additions, deletions, binary }) {
  return [
    createElement("span", { class: "path" }, escapeInvisible(oldPath ? `${oldPath} → ${path}` : path)),
    createElement("small", { class: "muted" }, [status !== "modified" && status, binary && "binary"].filter(Boolean).join(", ")),
    ...(binary ? [] : createLineCounts(additions, deletions)),
  ];
}

/**
 * Returns a note on the files that a list omits, or false if it is complete.
 * @param {{files: unknown[], fileCount: number}} list
 */
export const createOmissionNote = ({ files, fileCount }) => fileCount > files.length && createNote(`${formatQuantity(fileCount - files.length, "more file")} not listed.`);

/**
 * Returns the files that start expanded.
 * @param {wire.FileDiff[]} files
 */
export function selectExpandedFiles(files) {
  let lineCount = 0;
  return new Set(files.filter((file) => file.patch && (lineCount += file.additions + file.deletions + 1) <= MAX_EXPANDED_LINES));
}

/**
 * @param {wire.FileDiff} file
 * @param {(path: string) => Promise<wire.Diff>} [fetchFileDiff] Fetches a patch that file lacks, or has only in part.
 */
export function createFileChange(file, fetchFileDiff) {
  const body = createElement("div");
  const summary = createElement("summary", {}, createIcon("chevron"), createFileLabel(file));
  const element = createElement("details", { class: "file-change", toggle: showBody }, summary, body);

  /**
   * @param {wire.FileDiff | undefined} diff
   * @param {boolean} canFetchMore
   */
  function showPatch(diff, canFetchMore) {
    const code = createPatchView(diff?.patch ?? "");
    const rest = canFetchMore ? createButton("expand", fetchPatch, "Show the whole diff") : createNote("The diff is too large to show in full.");
    const isEmpty = !code.hasChildNodes() && !diff?.truncated;
    preserveFocus(() => setChildren(body, isEmpty ? createNote("No line has changed.") : code, diff?.truncated && rest), () => summary);
  }

  async function fetchPatch() {
    showPatch((await fetchFileDiff?.(file.path))?.files[0], false);
  }

  async function showBody() {
    if (!element.open || body.querySelector(".code")) return;
    if (file.binary) return setChildren(body, createNote("A binary file has no diff."));
    if (file.patch || !fetchFileDiff) return showPatch(file, Boolean(fetchFileDiff));
    setChildren(body, createNote("Loading…"));
    await fetchPatch().catch((error) => setChildren(body, createNote(formatError(error))));
  }

  return element;
}
