// The text of a file, in pages from its start or from its end.

import { MAX_READ_BYTES } from "../api/files.js";
import { hasCode } from "../api/http.js";
import { createFileLines } from "./code.js";
import { createElement, patchChildren, preserveFocus } from "./dom.js";
import { createButton, createNote } from "./widgets.js";

/**
 * @typedef {object} TextView
 * @property {HTMLElement} element
 * @property {(sizeBytes: number, passive: boolean) => Promise<string>} loadContent Reads the file again, and resolves to its encoding.
 */

const PAGE_LINES = 2000;
const FULL_PAGE_BYTES = MAX_READ_BYTES - 3; // The daemon truncates at a character boundary.
const TAIL_PAGE_BYTES = 64 * 1024;
const NEAR_END_PX = 80;

/**
 * @param {import("../api/files.js").WorkspacePath} file
 * @param {string} encoding
 * @returns {TextView}
 */
export function createHeadView(file, encoding) {
  const code = createElement("div", { class: "code", tabindex: -1 });
  const more = createButton("expand", () => showPages(pages.length + 1, false), "Show more");
  /** @type {{page: wire.File, element: HTMLElement, nextLine: number}[]} */
  let pages = [];

  /**
   * @param {typeof pages} earlier
   * @param {boolean} passive
   */
  async function appendPage(earlier, passive) {
    const { page: previous, nextLine: line = 1 } = earlier.at(-1) ?? {};
    /** @type {wire.File} */
    const page = await file.fetchRoute("file", { limit: PAGE_LINES, cursor: previous?.nextCursor ?? "", encoding }, passive);
    const lineCount = page.content.split("\n").length;
    const note = lineCount === 1 && page.returnedBytes >= FULL_PAGE_BYTES && createNote(`Line ${line} is too long to show in full.`);
    // A page omits its final line ending.
    const element = createElement("div", {}, createFileLines(page.nextCursor ? `${page.content}\n` : page.content, line), note);
    return [...earlier, { page, element, nextLine: line + lineCount }];
  }

  /**
   * Shows the first count pages. It reads only the last of them, unless the earlier text has changed.
   * @param {number} count
   * @param {boolean} passive
   */
  async function showPages(count, passive) {
    const shown = pages;
    let loaded = await appendPage(shown.slice(0, count - 1), passive).catch((error) => {
      if (!hasCode(error, "hash_mismatch")) throw error;
      return appendPage([], passive);
    });
    while (loaded.length < count && loaded.at(-1)?.page.nextCursor) loaded = await appendPage(loaded, passive);
    if (passive && pages !== shown) return; // The user has requested another page meanwhile.
    pages = loaded;
    pages.forEach(({ element }, i) => {
      if (pages[i] !== shown[i]) patchChildren(code.children[i] ?? code.appendChild(createElement("div")), element);
    });
    while (code.childElementCount > pages.length) code.lastChild?.remove();
    preserveFocus(() => (more.hidden = !pages.at(-1)?.page.nextCursor), () => code);
  }

  return {
    element: createElement("div", {}, code, more),
    async loadContent(_, passive) {
      await showPages(Math.max(pages.length, 1), passive);
      return pages[0].page.encoding;
    },
  };
}

/**
 * Lines have no numbers here, because counting them would read the whole file.
 * @param {import("../api/files.js").WorkspacePath} file
 * @param {string} encoding
 * @returns {TextView}
 */
export function createTailView(file, encoding) {
  const code = createElement("div", { class: "code unnumbered", tabindex: -1 });
  const earlier = createButton("expand", showEarlier, "Show earlier lines");
  let pageCount = 1;
  let start = 0;
  let end = 0;

  /** @param {boolean} passive */
  async function showRange(passive) {
    const decoder = new TextDecoder(encoding);
    let text = "";
    for (let offset = start; offset < end; offset += MAX_READ_BYTES) {
      text += decoder.decode(await file.readRange(offset, Math.min(MAX_READ_BYTES, end - offset), passive), { stream: true });
    }
    const firstLineEnd = text.indexOf("\n") + 1;
    const wholeLines = start > 0 && firstLineEnd < text.length ? text.slice(firstLineEnd) : text;
    patchChildren(code, createElement("div", {}, createFileLines(wholeLines)));
    preserveFocus(() => (earlier.hidden = start === 0), () => code);
  }

  function showEarlier() {
    pageCount++;
    start = Math.max(start - TAIL_PAGE_BYTES, 0);
    return showRange(false);
  }

  return {
    element: createElement("div", {}, earlier, code),
    async loadContent(sizeBytes, passive) {
      const scroller = code.closest(".page");
      const isAtEnd = scroller && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
      // start moves in steps, so that an append usually leaves the lines and the selection in position.
      const lowestStart = sizeBytes - (pageCount + 2) * TAIL_PAGE_BYTES;
      if (end === 0 || sizeBytes < end || start < lowestStart) start = Math.max(sizeBytes - (sizeBytes % 2) - pageCount * TAIL_PAGE_BYTES, 0);
      end = sizeBytes;
      await showRange(passive);
      if (isAtEnd) code.scrollIntoView({ block: "end" });
      return encoding;
    },
  };
}
