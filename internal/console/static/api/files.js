// Reads the workspace's files.

import { callApi } from "./http.js";

/** The daemon's limit for one read. */
export const MAX_READ_BYTES = 256 * 1024;
const PARALLEL_READS = 4;

/** A path in the workspace. */
export class WorkspacePath {
  #signal;

  /**
   * @param {string} path
   * @param {AbortSignal} signal
   */
  constructor(path, signal) {
    this.path = path;
    this.name = path.split("/").at(-1) ?? "";
    this.#signal = signal;
  }

  /**
   * @param {string} route
   * @param {Record<string, string | number>} [parameters] Empty values are omitted.
   * @param {boolean} [passive]
   */
  fetchRoute(route, parameters = {}, passive = false) {
    const query = new URLSearchParams({ path: this.path || "." });
    for (const [name, value] of Object.entries(parameters)) if (value !== "") query.set(name, String(value));
    return callApi("GET", `${route}?${query}`, { passive, signal: this.#signal });
  }

  /**
   * @param {number} offset
   * @param {number} length At most MAX_READ_BYTES.
   * @param {boolean} [passive]
   */
  async readRange(offset, length, passive) {
    /** @type {wire.FileBytes} */
    const range = await this.fetchRoute("file/bytes", { offset, maxBytes: length }, passive);
    return Uint8Array.fromBase64(range.contentBase64);
  }

  /**
   * Returns the whole file. If it grows meanwhile, returns the bytes that it had at the start.
   * @param {{passive?: boolean, onProgress?: (fraction: number) => void}} options
   */
  async readBlob({ passive, onProgress }) {
    /** @type {wire.FileStat} */
    const before = await this.fetchRoute("stat", {}, passive);
    /** @type {Blob[]} The browser can keep these on disk. */
    const parts = [];
    for (let offset = 0; offset < before.sizeBytes; ) {
      const reads = [];
      for (; reads.length < PARALLEL_READS && offset < before.sizeBytes; offset += MAX_READ_BYTES) {
        reads.push(this.readRange(offset, Math.min(MAX_READ_BYTES, before.sizeBytes - offset), passive));
      }
      parts.push(new Blob(await Promise.all(reads)));
      onProgress?.(Math.min(offset / before.sizeBytes, 1));
    }
    /** @type {wire.FileStat} */
    const after = await this.fetchRoute("stat", {}, passive);
    if (after.modifiedMs !== before.modifiedMs && after.sizeBytes <= before.sizeBytes) throw new Error(`${this.path} changed while it was read. Try again.`);
    return new Blob(parts);
  }
}
