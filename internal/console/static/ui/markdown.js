// Markdown, rendered by the daemon. The source text is shown until the daemon responds, or if the
// request fails.

import { getBackoffMs, waitBeforeRetry } from "../api/connection.js";
import { callApi } from "../api/http.js";
import { MAX_SEGMENT_LENGTH, parseCodeBlock, splitSegments } from "../model/segments.js";
import { createElement, patchChildren } from "./dom.js";
import { createCopyButton } from "./transfer.js";

const MAX_BATCH_TEXTS = 256;
const MAX_BATCH_CHARACTERS = 256_000; // At three bytes each, below the daemon's limit.
const BATCH_INTERVAL_MS = 60;
const PLAIN_TEXT_FALLBACK_MS = 1000;

/** The only Trusted Types policy that the Content-Security-Policy allows. It receives only the daemon's HTML. */
const policy = /** @type {any} */ (window).trustedTypes?.createPolicy("markdown", { createHTML: String });

/** @type {Map<HTMLElement, string>} The text of each segment that awaits rendering. */
const pending = new Map();
let running = false;
let failures = 0;

export function createMarkdownView() {
  const element = createElement("div", { class: "markdown" });
  const appendSegment = () => element.appendChild(createElement("div", { dir: "auto" }));
  let last = appendSegment();
  /** @type {import("../model/segments.js").Segment} */
  let lastSegment = { text: "" };
  let renderedLength = 0;
  return {
    element,
    /** @param {string} text The full text, of which the previous text must be a prefix. */
    showText(text) {
      if (text.length === renderedLength) return;
      splitSegments({ ...lastSegment, text: lastSegment.text + text.slice(renderedLength) }).forEach((segment, i) => {
        if (i > 0) last = appendSegment();
        lastSegment = segment;
        if (segment.listStart !== undefined) last.dataset.listStart = String(segment.listStart);
        if (segment.text.length > MAX_SEGMENT_LENGTH) showLongCode(last, parseCodeBlock(segment.text).code);
        else queueRender(last, segment.text);
      });
      renderedLength = text.length;
    },
  };
}

/**
 * @param {HTMLElement} segment
 * @param {string} text
 */
function showPlain(segment, text) {
  segment.className = "plain";
  patchChildren(segment, createElement("div", {}, text));
}

/** @param {HTMLElement} pre */
function createCodeBlock(pre) {
  const getCode = (/** @type {HTMLElement} */ button) => button.previousElementSibling?.textContent?.replace(/\n$/, "") ?? "";
  pre.tabIndex = 0;
  return createElement("div", { class: "code-block" }, pre, createCopyButton("Copy the code", getCode));
}

/**
 * Shows a code block that is too long to send to the daemon at each chunk. Its lines are in groups, so
 * that the browser lays out only the last group again.
 * @param {HTMLElement} segment
 * @param {string} code
 */
function showLongCode(segment, code) {
  const groups = (code.match(/(?:[^\n]*\n|[^\n]+){1,200}/g) ?? []).map((lines) => createElement("span", {}, lines));
  pending.delete(segment);
  segment.className = "rendered";
  patchChildren(segment, createElement("div", {}, createCodeBlock(createElement("pre", {}, createElement("code", {}, groups)))));
}

/**
 * @param {HTMLElement} segment
 * @param {string} text
 */
function queueRender(segment, text) {
  if (segment.className !== "rendered" || failures > 0) showPlain(segment, text);
  pending.set(segment, text);
  if (running) return;
  running = true;
  queueMicrotask(renderPending);
}

/** Takes the newest segments first, because they are the visible ones. */
function takeNextBatch() {
  const batch = [];
  let size = 0;
  for (const [segment, text] of [...pending].toReversed()) {
    if (!segment.isConnected) {
      pending.delete(segment);
    } else if (batch.length < MAX_BATCH_TEXTS && (size += text.length) <= MAX_BATCH_CHARACTERS) {
      batch.push({ segment, text });
    }
  }
  return batch;
}

async function renderPending() {
  for (let batch = takeNextBatch(); batch.length > 0; batch = takeNextBatch()) {
    // A slow or failed request must not hide the agent's text.
    const fallback = setTimeout(() => pending.forEach((text, segment) => showPlain(segment, text)), PLAIN_TEXT_FALLBACK_MS);
    try {
      const { html } = await callApi("POST", "markdown", { body: { texts: batch.map(({ text }) => text) }, passive: true });
      clearTimeout(fallback);
      failures = 0;
      batch.forEach(({ segment, text }, i) => {
        if (pending.has(segment)) showHTML(segment, html[i]);
        if (pending.get(segment) === text) pending.delete(segment);
      });
      await waitBeforeRetry(BATCH_INTERVAL_MS);
    } catch {
      await waitBeforeRetry(PLAIN_TEXT_FALLBACK_MS + getBackoffMs(failures++));
    }
  }
  running = false;
}

/**
 * @param {HTMLElement} segment
 * @param {string} html
 */
function showHTML(segment, html) {
  const content = createElement("div");
  content.innerHTML = policy?.createHTML(html) ?? html;
  const { listStart } = segment.dataset;
  if (listStart) content.querySelector("ol")?.setAttribute("start", listStart);
  for (const pre of content.querySelectorAll("pre")) pre.replaceWith(createCodeBlock(createElement("pre", {}, [...pre.childNodes])));
  for (const table of content.querySelectorAll("table")) table.tabIndex = 0;
  for (const checkbox of content.querySelectorAll("input")) checkbox.ariaLabel = checkbox.checked ? "Done" : "To do";
  // The page itself uses heading levels 1 and 2.
  for (const heading of content.querySelectorAll("h1, h2, h3, h4, h5, h6")) heading.ariaLevel = "3";
  segment.className = "rendered";
  patchChildren(segment, content);
}
