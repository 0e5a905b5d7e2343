// Shows untrusted images. They are decoded to pixels on a canvas, so they have no URL under the
// console's origin, and the Content-Security-Policy needs no blob: or data: source.

import { createElement } from "./dom.js";

/**
 * Rejects if image is not in a raster format that the browser decodes.
 * @param {Blob} image
 * @param {string} label
 * @param {ImageBitmapOptions} [options]
 */
export async function createImageCanvas(image, label, options) {
  const bitmap = await createImageBitmap(image, options);
  const canvas = createElement("canvas", { width: bitmap.width, height: bitmap.height, role: "img", "aria-label": label });
  canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
  bitmap.close();
  return canvas;
}
