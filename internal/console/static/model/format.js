// Formats numbers and names for display.

/** @param {number} count */
export const formatCount = (count) => count.toLocaleString("en");

/**
 * @param {number} count
 * @param {string} noun Its plural must end in s.
 */
export const formatQuantity = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function formatSize(bytes) {
  const exponent = Math.min(Math.floor(Math.log2(bytes) / 10), 4);
  return exponent < 1 ? formatQuantity(bytes, "byte") : `${Number((bytes / 1024 ** exponent).toFixed(1))} ${"KMGT"[exponent - 1]}iB`;
}

/**
 * Returns text as one line of at most maxLength code points, with an ellipsis if it is truncated.
 * @param {string} text
 * @param {number} maxLength
 */
export function truncateText(text, maxLength) {
  const codePoints = Array.from(text.trim().replaceAll(/\s+/g, " ").slice(0, 2 * maxLength + 1));
  return (codePoints.length > maxLength ? [...codePoints.slice(0, maxLength - 1), "…"] : codePoints).join("");
}

/** @typedef {{user?: string, sharedWith?: string}} Actor */

/**
 * Returns "" for an event that no user caused.
 * @param {Actor} actor
 */
export const formatActor = ({ user = "", sharedWith }) => (sharedWith ? `${sharedWith} (shared by ${user})` : user);

/** @param {{inputTokens: number, outputTokens: number}} usage */
export const sumTokens = (usage) => usage.inputTokens + usage.outputTokens;
