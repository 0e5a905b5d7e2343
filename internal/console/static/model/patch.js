// Parses git's unified diff of one file.

import { splitLines } from "./diff.js";

/** @typedef {{heading: string, lines: import("./diff.js").Line[]}} Hunk A hunk without lines is a remark. */

const HUNK_HEADER = /^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@/;
/** The header lines that the file's name and status do not convey. */
const MODE_HEADER = /^(?:(?:old|new) mode|(?:new|deleted) file mode (?!100644))/;

/** @param {string} patch */
export function parsePatch(patch) {
  /** @type {Hunk[]} */
  const hunks = [];
  /** @type {Hunk["lines"] | undefined} Undefined within a file header. */
  let lines;
  let [before, after] = [0, 0];
  for (const line of splitLines(patch)) {
    const header = HUNK_HEADER.exec(line);
    const [op, text] = [line[0], line.slice(1)];
    if (header) {
      [before, after] = [Number(header[1]), Number(header[2])];
      hunks.push({ heading: line.trim(), lines: (lines = []) });
    } else if (lines && op === "\\") {
      hunks.push({ heading: text.trim(), lines: (lines = []) }); // "No newline at end of file"
    } else if (lines && (op === " " || op === "+" || op === "-")) {
      lines.push({ op, text, before: op === "+" ? undefined : before++, after: op === "-" ? undefined : after++ });
    } else {
      lines = undefined; // A change of the file's type has a second header.
      if (MODE_HEADER.test(line)) hunks.push({ heading: line.trim(), lines: [] });
    }
  }
  return hunks;
}
