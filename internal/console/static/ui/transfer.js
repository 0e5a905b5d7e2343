// Passes content out of the page: to the clipboard, or to a file.

import { createElement } from "./dom.js";
import { createIcon } from "./icons.js";
import { announceText, createIconButton } from "./widgets.js";

const CONFIRMATION_MS = 1500;
const OBJECT_URL_LIFETIME_MS = 60_000;

/** @param {string} text */
async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page served over plain HTTP has no navigator.clipboard.
  const setData = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", setData);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", setData);
  if (!isCopied) throw new Error("The browser denied access to the clipboard.");
}

/**
 * @param {string} label
 * @param {(button: HTMLElement) => string} getText
 */
export function createCopyButton(label, getText) {
  const button = createIconButton("copy", label, async () => {
    await copyText(getText(button));
    announceText("Copied.");
    button.replaceChildren(createIcon("check"));
    setTimeout(() => button.replaceChildren(createIcon("copy")), CONFIRMATION_MS);
  });
  button.classList.add("copy");
  return button;
}

/**
 * Saves content as a download. An object URL has the console's origin, so its type must be one that no
 * browser renders: an HTML or SVG file could otherwise read the token.
 * @param {string} name
 * @param {BlobPart} content
 */
export function saveFile(name, content) {
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  createElement("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), OBJECT_URL_LIFETIME_MS);
}
