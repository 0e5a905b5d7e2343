// The entries of a directory, in pages.

import { createElement, createKeyedList, escapeInvisible, preserveFocus } from "./dom.js";
import { createIcon } from "./icons.js";
import { buildHref } from "./route.js";
import { createButton, createPlaceholder } from "./widgets.js";

const { compare } = new Intl.Collator(undefined, { numeric: true });

/**
 * @param {import("../api/files.js").WorkspacePath} directory
 * @returns {import("./files.js").PathView}
 */
export function createDirectoryView(directory) {
  const list = createElement("ul", { class: "directory" });
  const empty = createPlaceholder("directory", "This directory is empty");
  const more = createButton("expand", showNextPage, "Show more");
  const showEntries = createKeyedList(list, (/** @type {wire.DirEntry} */ entry) => JSON.stringify(entry), createRow);
  /** @type {wire.Listing[]} */
  let pages = [];

  /** @param {wire.DirEntry} entry */
  function createRow({ name, kind, ignored }) {
    const href = buildHref("files", directory.path ? `${directory.path}/${name}` : name);
    const tag = (ignored || kind === "symlink") && createElement("small", { class: "muted" }, ignored ? "ignored" : "link");
    return createElement("li", {}, createElement("a", { href }, createIcon(kind === "directory" ? "directory" : "file"), createElement("span", {}, escapeInvisible(name)), tag));
  }

  /**
   * Sorts within the page, so that a further page appears below the button that requested it.
   * @param {wire.Listing | undefined} previous
   * @param {boolean} [passive]
   */
  async function fetchPageAfter(previous, passive) {
    /** @type {wire.Listing} */
    const page = await directory.fetchRoute("list", { includeIgnored: "true", cursor: previous?.nextCursor ?? "" }, passive);
    page.entries.sort((a, b) => Number(b.kind === "directory") - Number(a.kind === "directory") || compare(a.name, b.name));
    return page;
  }

  function renderEntries() {
    showEntries(pages.flatMap((page) => page.entries));
    empty.hidden = list.hasChildNodes();
    more.hidden = !pages.at(-1)?.nextCursor;
  }

  async function showNextPage() {
    const [earlierPages, rowCount] = [pages, list.childElementCount];
    pages = [...earlierPages, await fetchPageAfter(earlierPages.at(-1))];
    preserveFocus(renderEntries, () => list.children[rowCount]?.querySelector("a"));
  }

  return {
    element: createElement("div", {}, list, empty, more),
    async loadContent(_, passive) {
      const reloaded = [await fetchPageAfter(undefined, passive)];
      while (reloaded.length < pages.length && reloaded.at(-1)?.nextCursor) reloaded.push(await fetchPageAfter(reloaded.at(-1), passive));
      pages = reloaded;
      preserveFocus(renderEntries);
    },
  };
}
