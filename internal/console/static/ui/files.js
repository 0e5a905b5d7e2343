// A read-only browser of the workspace's files, which follows changes to the path that it shows.

import { WorkspacePath } from "../api/files.js";
import { hasCode } from "../api/http.js";
import { createDirectoryView } from "./directory.js";
import { createElement, escapeInvisible, preserveFocus, syncChildren } from "./dom.js";
import { createFileView } from "./file.js";
import { createIcon } from "./icons.js";
import { buildHref } from "./route.js";
import { formatError, createPlaceholder } from "./widgets.js";

/**
 * @typedef {object} PathView
 * @property {HTMLElement} element
 * @property {(stat: wire.FileStat, passive: boolean) => Promise<void>} loadContent Called first, and after each change.
 */

/** @param {import("./shell.js").Context} context */
export function createFilesPage({ workspace, subject, title, signal }) {
  title.value = "Files";
  const path = new WorkspacePath(subject, signal);
  const panel = createElement("div", { class: "panel" }, createPlaceholder("spinner", "Loading"));
  /** @type {{stat: wire.FileStat, view: PathView} | undefined} */
  let shown;
  let isLoading = false;

  /** @param {boolean} passive */
  async function loadIfChanged(passive) {
    /** @type {wire.FileStat} */
    const stat = await path.fetchRoute("stat", {}, passive);
    if (stat.modifiedMs === shown?.stat.modifiedMs && stat.sizeBytes === shown.stat.sizeBytes) return;
    const view = stat.type === shown?.stat.type ? shown.view : (stat.type === "directory" ? createDirectoryView : createFileView)(path);
    await view.loadContent(stat, passive);
    shown = { stat, view };
    syncChildren(panel, [view.element]);
  }

  /** @param {boolean} passive */
  async function refreshPath(passive) {
    if (isLoading || (passive && document.hidden)) return;
    isLoading = true;
    try {
      await loadIfChanged(passive);
    } catch (error) {
      if (passive && !hasCode(error, "path_not_found")) return; // The connection badge shows an outage.
      shown = undefined;
      preserveFocus(() => syncChildren(panel, [createPlaceholder("alert", "This path cannot be shown", formatError(error))]));
    } finally {
      isLoading = false;
    }
  }

  void refreshPath(false);
  workspace.sessions.summaries.subscribe(() => void refreshPath(true), signal); // At each poll.
  return createElement("div", { class: "page" }, createElement("div", { class: "column" }, createBreadcrumbs(workspace.capabilities.workspaceCwd, subject), panel));
}

/**
 * @param {string} root
 * @param {string} path
 */
function createBreadcrumbs(root, path) {
  const names = path.split("/").filter(Boolean);
  const crumbs = [root.split("/").at(-1) || "/", ...names].map((name, depth) => {
    const attributes = { href: buildHref("files", names.slice(0, depth).join("/")), "aria-current": depth === names.length && "page" };
    return createElement("li", {}, depth > 0 && createIcon("chevron"), createElement("a", attributes, escapeInvisible(name)));
  });
  return createElement("nav", { class: "breadcrumbs", "aria-label": "Path" }, createElement("ol", {}, crumbs));
}
