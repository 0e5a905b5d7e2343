// The images and files of a draft.

import { formatSize } from "../model/format.js";
import { ATTACHMENT_SCHEME } from "../model/tool.js";
import { createElement, createKeyedList, escapeInvisible } from "./dom.js";
import { createIcon } from "./icons.js";
import { createImageCanvas } from "./image.js";
import { createIconButton } from "./widgets.js";

/** @typedef {import("../model/draft.js").Attachment} Attachment */

/** The image types that model APIs accept. */
const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp)$/;
const THUMBNAIL_HEIGHT_PX = 56;

/**
 * Converts file to a content block. It rejects a file that would take the attachments past maxBodyBytes.
 * @param {File} file
 * @param {Attachment[]} attached
 * @param {number} maxBodyBytes
 * @returns {Promise<Attachment>}
 */
export async function readAttachment(file, attached, maxBodyBytes) {
  const maxBytes = (maxBodyBytes * 3) / 4; // The size in base64 is 4/3.
  if (attached.reduce((sum, each) => sum + each.file.size, file.size) > maxBytes) {
    throw new Error(`${file.name} has ${formatSize(file.size)}, and a prompt's attachments can have ${formatSize(maxBytes)} in all.`);
  }
  const bytes = new Uint8Array(await file.arrayBuffer());
  const uri = ATTACHMENT_SCHEME + file.name;
  if (IMAGE_TYPE.test(file.type)) return { file, block: { type: "image", uri, mimeType: file.type, data: bytes.toBase64() } };
  const text = decodeText(bytes);
  if (text === undefined) throw new Error(`${file.name} is neither Unicode text nor a PNG, JPEG, GIF or WebP image.`);
  return { file, block: { type: "resource", resource: { uri, mimeType: "text/plain", text } } };
}

/**
 * Returns undefined unless bytes are UTF-8, or UTF-16 with the byte order mark that Windows writes.
 * @param {Uint8Array} bytes
 */
function decodeText(bytes) {
  try {
    const text = new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8", { fatal: true }).decode(bytes);
    return text.includes("\0") ? undefined : text;
  } catch {
    return undefined;
  }
}

/** @param {(attachment: Attachment) => void} onRemove */
export function createAttachmentList(onRemove) {
  const element = createElement("ul", { class: "attachments", "aria-label": "Attachments" });

  /** @param {Attachment} attachment */
  function createChip(attachment) {
    const { file, block } = attachment;
    const [icon, name] = [createIcon("file"), escapeInvisible(file.name)];
    if (block.type === "image") {
      createImageCanvas(file, "Preview", { resizeHeight: THUMBNAIL_HEIGHT_PX }).then((canvas) => icon.replaceWith(canvas), () => {}); // The icon stays.
    }
    const remove = createIconButton("close", `Remove ${name}`, () => onRemove(attachment));
    return createElement("li", {}, icon, createElement("bdi", { title: name }, name), createElement("small", { class: "muted" }, formatSize(file.size)), remove);
  }

  return { element, showAttachments: createKeyedList(element, (/** @type {Attachment} */ attachment) => attachment, createChip) };
}
