// What a turn or an undo cost and changed.

import { formatActor, formatQuantity, sumTokens } from "./format.js";

/** @typedef {{kind: "turn", promptId?: string, usage?: wire.TokenUsage, changes?: wire.TurnChanges, isUndone?: boolean}} TurnSummary */

/** @param {TurnSummary} summary */
export const describeTokens = ({ usage }) => (usage ? formatQuantity(sumTokens(usage), "token") : "");

/**
 * @param {wire.TurnChanges} changes
 * @param {(actor: import("./format.js").Actor) => string} [getName]
 */
export function describeChanges(changes, getName = formatActor) {
  const action = changes.redo ? "The redo" : `The undo of turn ${changes.undoes}`;
  const subject = changes.undoes ? [action, getName(changes)].filter(Boolean).join(" by ") : `Turn ${changes.turn}`;
  return `${subject} changed ${formatQuantity(changes.fileCount, "file")}`;
}

/**
 * Marks the turn that undo reverts. If that turn is itself an undo, its target is in effect again, and so on.
 * @param {wire.TurnChanges} undo
 * @param {Map<number | undefined, TurnSummary>} summaries By turn number.
 * @returns {TurnSummary[]} The summaries that have changed.
 */
export function markUndoneTurns(undo, summaries) {
  const changed = [];
  for (let target = summaries.get(undo.undoes); target; target = summaries.get(target.changes?.undoes)) {
    target.isUndone = changed.length % 2 === 0;
    changed.push(target);
  }
  return changed;
}
