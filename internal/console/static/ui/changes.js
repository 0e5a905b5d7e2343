// The page of the workspace's diff against the cloned commit, from which the changes are pushed.

import { fetchDiff, fetchLatestChanges } from "../api/changes.js";
import { connection } from "../api/connection.js";
import { hasCode } from "../api/http.js";
import { isDeveloper } from "../api/identity.js";
import { formatQuantity } from "../model/format.js";
import { createLineCounts } from "./code.js";
import { createElement, createKeyedList, preserveFocus, setChildren } from "./dom.js";
import { createFileChange, createOmissionNote, selectExpandedFiles } from "./filechanges.js";
import { createPushControls } from "./push.js";
import { createButton, createPlaceholder, formatError } from "./widgets.js";

/** @param {import("./shell.js").Context} context */
export function createChangesPage({ workspace, title, actions, signal }) {
  title.value = "Changes";
  const push = createPushControls();
  const header = createElement("div", { class: "stack" }, createPlaceholder("spinner", "Loading"));
  const list = createElement("div", { class: "changes" });
  const footer = createElement("div");
  let expandedFiles = new Set();
  const showFiles = createKeyedList(list, (/** @type {wire.FileDiff} */ file) => JSON.stringify(file), (file) => {
    const element = createFileChange(file, (path) => fetchDiff({ path }, { signal }));
    element.open = expandedFiles.has(file);
    return element;
  });

  /** @param {wire.Diff} diff */
  function showDiff(diff) {
    const sumLines = (/** @type {"additions" | "deletions"} */ member) => diff.files.reduce((sum, file) => sum + file[member], 0);
    const totals = createElement("h2", { class: "totals" }, `${formatQuantity(diff.fileCount, "file")} changed`, createLineCounts(sumLines("additions"), sumLines("deletions")));
    const warnings = (diff.warnings ?? []).map((text) => createElement("p", { class: "warning" }, formatError(text)));
    setChildren(header, warnings, diff.fileCount > 0 ? totals : createPlaceholder("diff", "No changes", "The files are as they were cloned."));
    setChildren(footer, createOmissionNote(diff));
    expandedFiles = selectExpandedFiles(diff.files);
    showFiles(diff.files);
    push.button.hidden = !isDeveloper(); // Without a change, a push can still revert an earlier one.
  }

  /** @type {string | undefined} The revision for which the diff was last requested. */
  let requestedRevision;
  let pendingRequestCount = 0;

  /** Returns a string that changes when a turn starts or ends, and after an undo. */
  async function fetchRevision() {
    const latest = await fetchLatestChanges(signal).catch(() => undefined); // The workspace's diff needs no checkpoints.
    return JSON.stringify([workspace.sessions.summaries.value?.[0]?.updatedAt, latest?.endedAt]);
  }

  /** @param {boolean} passive */
  async function refreshDiff(passive) {
    if (passive && (pendingRequestCount > 0 || document.hidden)) return;
    pendingRequestCount++;
    try {
      const revision = await fetchRevision();
      if (passive && revision === requestedRevision) return;
      requestedRevision = revision;
      const diff = await fetchDiff({}, { passive, signal });
      preserveFocus(() => showDiff(diff));
    } catch (error) {
      if (connection.value.state !== "connected") requestedRevision = undefined; // Request the diff again after the outage.
      if (passive) return; // The connection badge shows an outage.
      const heading = hasCode(error, "checkpoints_unavailable") ? "Changes are not recorded" : "The changes cannot be shown";
      showFiles([]);
      setChildren(header, createPlaceholder("alert", heading, formatError(error)));
    } finally {
      pendingRequestCount--;
    }
  }

  void refreshDiff(false);
  workspace.sessions.summaries.subscribe(() => void refreshDiff(true), signal); // At each poll.
  push.button.hidden = true;
  actions.append(createButton("quiet", () => refreshDiff(false), "Refresh"), push.button);
  return createElement("div", { class: "page" }, createElement("div", { class: "column stack" }, push.result, header, list, footer));
}
