// One file: its size, a download, and its content as an image or as text.

import { hasCode } from "../api/http.js";
import { formatSize } from "../model/format.js";
import { createElement, preserveFocus, setText, syncChildren } from "./dom.js";
import { createIcon } from "./icons.js";
import { createImageCanvas } from "./image.js";
import { createHeadView, createTailView } from "./text.js";
import { saveFile } from "./transfer.js";
import { createButton, createPlaceholder, formatError, showToast } from "./widgets.js";

/** SVG is absent, because it is a document that can contain scripts. It is shown as text. */
const IMAGE_NAME = /\.(a?png|jpe?g|gif|webp|avif|bmp|ico)$/i;
const MAX_IMAGE_BYTES = 32 << 20;
/** A smaller text file has no "Show the end" button. */
const LONG_FILE_BYTES = 16 << 10;

/** Names that both the daemon and TextDecoder accept. */
const ENCODINGS = [
  "UTF-8", "UTF-16LE", "UTF-16BE", "GB18030", "Big5", "Shift_JIS", "EUC-JP", "EUC-KR", "KOI8-R", "ISO-8859-2", "ISO-8859-15", "windows-874",
  ...Array.from({ length: 9 }, (_, i) => `windows-${1250 + i}`),
];

/**
 * @param {import("../api/files.js").WorkspacePath} file
 * @returns {import("./files.js").PathView}
 */
export function createFileView(file) {
  const isImage = IMAGE_NAME.test(file.name);
  const facts = createElement("span", { class: "muted" });
  const progress = createElement("progress", { hidden: true, "aria-label": "Download" });
  const options = ENCODINGS.map((name) => createElement("option", { value: name.toLowerCase() }, name));
  const encoding = createElement("select", { "aria-label": "Encoding", hidden: isImage, change: () => replaceText().catch(showToast) }, options);
  const toggle = createButton("quiet", toggleTail);
  const toolbar = createElement("div", { class: "toolbar" }, facts, progress, encoding, toggle, createButton("quiet", downloadFile, createIcon("download"), "Download"));
  const body = createElement("div");
  let showsTail = false;
  let text = createHeadView(file, encoding.value);
  let sizeBytes = 0;
  /** The encoding in the daemon's last response, which follows a byte order mark. */
  let reportedEncoding = "";

  async function downloadFile() {
    [progress.hidden, progress.value] = [false, 0];
    const content = await file.readBlob({ onProgress: (fraction) => (progress.value = fraction) }).finally(() => (progress.hidden = true));
    saveFile(file.name, content);
  }

  async function toggleTail() {
    showsTail = !showsTail;
    await replaceText();
    if (showsTail) body.scrollIntoView({ block: "end" });
    else body.closest(".page")?.scrollTo(0, 0);
  }

  function replaceText() {
    text = showsTail ? createTailView(file, encoding.value === "utf-8" ? reportedEncoding || "utf-8" : encoding.value) : createHeadView(file, encoding.value);
    return showText(false);
  }

  /** @param {boolean} passive */
  async function showText(passive) {
    const view = text;
    let content = sizeBytes > 0 ? view.element : createPlaceholder("file", "This file is empty");
    try {
      if (sizeBytes > 0) reportedEncoding = await view.loadContent(sizeBytes, passive);
    } catch (error) {
      if (hasCode(error, "binary_file")) content = createPlaceholder("file", "This file is not text", "Select its encoding, or download it.");
      else if (hasCode(error, "file_too_large")) content = createPlaceholder("file", "This file is too large for this encoding", `${formatError(error)}. Show its end, or download it.`);
      else throw error;
    }
    if (view !== text) return; // The user has selected another view meanwhile.
    setText(toggle, showsTail ? "Show the start" : "Show the end");
    preserveFocus(() => syncChildren(body, [content]));
  }

  /** @param {boolean} passive */
  async function showImage(passive) {
    const image = sizeBytes <= MAX_IMAGE_BYTES && (await file.readBlob({ passive }));
    const canvas = image && (await createImageCanvas(image, file.name).catch(() => undefined));
    const reason = image ? "The browser cannot decode it." : `It is larger than ${formatSize(MAX_IMAGE_BYTES)}.`;
    syncChildren(body, [canvas ? createElement("div", { class: "image" }, canvas) : createPlaceholder("file", "This image cannot be shown", reason)]);
    if (canvas) facts.append(` · ${canvas.width} × ${canvas.height}`);
  }

  return {
    element: createElement("div", {}, toolbar, body),
    loadContent(stat, passive) {
      sizeBytes = stat.sizeBytes;
      setText(facts, formatSize(sizeBytes));
      toggle.hidden = isImage || (!showsTail && sizeBytes < LONG_FILE_BYTES);
      return isImage ? showImage(passive) : showText(passive);
    },
  };
}
