// A prompt that has not been sent.

import { generateUUID } from "./uuid.js";

/**
 * @typedef {{file: File, block: agent.Content}} Attachment
 * @typedef {{text: string, attachments: Attachment[]}} DraftContent
 */

/** @type {Map<string, Attachment[]>} By session. They exceed the storage quota, so they last until a reload. */
const attachmentsBySession = new Map();

export const clearAttachments = () => attachmentsBySession.clear();

/** A draft keeps its idempotency key until it is edited, so resending it after a reload cannot run it twice. */
export class Draft {
  text = "";
  key = generateUUID();
  #sessionId;

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.#sessionId = sessionId;
    this.attachments = attachmentsBySession.get(sessionId) ?? [];
    Object.assign(this, JSON.parse(sessionStorage.getItem(this.#storageKey) ?? "{}"));
  }

  get #storageKey() {
    return `qwen-draft:${this.#sessionId}`;
  }

  get isEmpty() {
    return !this.text.trim() && this.attachments.length === 0;
  }

  /** @param {Partial<DraftContent>} changes */
  updateContent(changes) {
    Object.assign(this, changes, { key: generateUUID() });
    attachmentsBySession.set(this.#sessionId, this.attachments);
    try {
      // Without its attachments the text is another prompt, which needs another key.
      sessionStorage.setItem(this.#storageKey, JSON.stringify({ text: this.text, key: this.attachments.length > 0 ? undefined : this.key }));
    } catch {
      sessionStorage.removeItem(this.#storageKey); // The text exceeds the storage quota, but can still be sent.
    }
  }

  /** @returns {agent.Content[]} */
  buildBlocks() {
    // Qwen Code appends the URI of each resource to the text, with no separator.
    const separator = this.attachments.some(({ block }) => block.resource) ? "\n" : "";
    const textBlocks = this.text.trim() ? [{ type: "text", text: this.text + separator }] : [];
    return [...textBlocks, ...this.attachments.map(({ block }) => block)];
  }
}
