// A line diff in near-linear time. Lines that occur exactly once in each text are anchors, and the
// ranges between anchors get an exact LCS diff until BUDGET is spent. After that, the diff is still
// correct but not minimal.

/** @typedef {{op: " " | "-" | "+", text: string, before?: number, after?: number}} Line */

const BUDGET = 4_000_000; // The maximum number of line comparisons.

/** @param {string} text */
export const splitLines = (text) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

/**
 * Returns every line of both texts, each with its line ending.
 * @param {string} oldText
 * @param {string} newText
 */
export function diffLines(oldText, newText) {
  const a = splitLines(oldText);
  const b = splitLines(newText);
  /** @type {Line[]} */
  const lines = [];
  let budget = BUDGET;
  let i = 0;
  let j = 0;
  const emitUnchanged = () => lines.push({ op: " ", text: a[i], before: ++i, after: ++j });
  const emitRemoved = () => lines.push({ op: "-", text: a[i], before: ++i });
  const emitAdded = () => lines.push({ op: "+", text: b[j], after: ++j });

  for (const [endA, endB] of [...findAnchors(a, b), [a.length, b.length]]) {
    while (i < endA && j < endB && a[i] === b[j]) emitUnchanged();
    let stopA = endA;
    let stopB = endB;
    for (; stopA > i && stopB > j && a[stopA - 1] === b[stopB - 1]; stopB--) stopA--;

    const cost = (stopA - i) * (stopB - j);
    if (cost > 0 && cost <= budget) {
      budget -= cost;
      const getLCSLength = computeLCSLengths(a.slice(i, stopA), b.slice(j, stopB));
      while (i < stopA && j < stopB) {
        if (a[i] === b[j]) emitUnchanged();
        else if (getLCSLength(stopA - i - 1, stopB - j) >= getLCSLength(stopA - i, stopB - j - 1)) emitRemoved();
        else emitAdded();
      }
    }
    while (i < stopA) emitRemoved();
    while (j < stopB) emitAdded();
    while (i <= endA && i < a.length) emitUnchanged();
  }
  return lines;
}

/**
 * Returns a function that gives the length of the longest common subsequence of the last m lines of a and
 * the last n lines of b.
 * @param {string[]} a
 * @param {string[]} b
 * @returns {(m: number, n: number) => number}
 */
function computeLCSLengths(a, b) {
  const width = b.length + 1;
  const table = new Uint16Array((a.length + 1) * width);
  for (let m = 1; m <= a.length; m++) {
    for (let n = 1; n <= b.length; n++) {
      const cell = m * width + n;
      table[cell] = a[a.length - m] === b[b.length - n] ? table[cell - width - 1] + 1 : Math.max(table[cell - width], table[cell - 1]);
    }
  }
  return (m, n) => table[m * width + n];
}

/**
 * Returns the longest increasing sequence of index pairs of lines that are unique in both a and b.
 * @param {string[]} a
 * @param {string[]} b
 */
function findAnchors(a, b) {
  const inB = indexUniqueLines(b);
  /** @typedef {{i: number, j: number, previous?: Link}} Link */
  /** @type {Link[]} The lowest end of a run of each length. */
  const ends = [];
  for (const [line, i] of indexUniqueLines(a)) {
    const j = inB.get(line) ?? -1;
    if (i < 0 || j < 0) continue;
    let low = 0;
    for (let high = ends.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (ends[middle].j < j) low = middle + 1;
      else high = middle;
    }
    ends[low] = { i, j, previous: ends[low - 1] };
  }
  const run = [];
  for (let link = ends.at(-1); link; link = link.previous) run.push([link.i, link.j]);
  return run.toReversed();
}

/**
 * Maps each line to its index, or to -1 if it occurs more than once.
 * @param {string[]} lines
 */
function indexUniqueLines(lines) {
  /** @type {Map<string, number>} */
  const indexes = new Map();
  lines.forEach((line, index) => indexes.set(line, indexes.has(line) ? -1 : index));
  return indexes;
}
