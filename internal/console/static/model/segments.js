// Splits a growing Markdown text into segments that render independently, so that a new chunk
// re-renders only the last segment.

/**
 * @typedef {object} Segment
 * @property {string} text
 * @property {number} [listStart] The number of the first item, if the segment continues an ordered list.
 */

const MIN_SEGMENT_LENGTH = 2048;
/** Only a segment that is a single code block can be longer. */
export const MAX_SEGMENT_LENGTH = 32_768;

const LINES = /[^\n]*\n|[^\n]+/g;
const FENCE = /^([ \t]*)(`{3,64}|~{3,64})(.*)/;
const LIST_ITEM = /^(?:(\d{1,9})[.)]|[-+*])\s/;
const INCOMPLETE_LIST_MARKER = /^(?:\d+[.)]?|[-+*])$/;
const TABLE_DELIMITER_ROW = /^(?=.*\|)(?=.*-)[-:|\s]+$/;

/**
 * Splits segment into segments, of which only the last can still grow.
 * @param {Segment} segment
 */
export function splitSegments(segment) {
  const segments = [];
  for (let split = findSplit(segment); split; split = findSplit(segment)) {
    segments.push({ ...segment, text: segment.text.slice(0, split.offset) });
    segment = { text: (split.prefix ?? "") + segment.text.slice(split.offset), listStart: split.listStart };
  }
  return [...segments, segment];
}

/** The blocks that are open after a sequence of complete lines. */
class BlockState {
  /** The marker of the open code fence, or "". */
  fence = "";
  fenceOffset = 0;
  /** The offset of the last item of the open list, or 0. */
  itemOffset = 0;
  /** @type {number | undefined} The displayed number of that item. */
  itemNumber;
  /** The header and delimiter rows of the open table, or "". */
  tableHead = "";
  previousLine = "";
  offset = 0;

  /** @param {number} [listStart] */
  constructor(listStart) {
    this.itemNumber = listStart === undefined ? undefined : listStart - 1;
  }

  /** @param {string} line */
  startsTopLevelBlock(line) {
    return !this.fence && !this.previousLine.trim() && /^\S/.test(line) && !LIST_ITEM.test(line) && !INCOMPLETE_LIST_MARKER.test(line);
  }

  /** @param {string} line */
  addLine(line) {
    const item = !this.fence && LIST_ITEM.exec(line);
    if (item) {
      this.itemOffset = this.offset;
      this.itemNumber = item[1] === undefined ? undefined : (this.itemNumber ?? Number(item[1]) - 1) + 1;
    } else if (this.startsTopLevelBlock(line)) {
      [this.itemOffset, this.itemNumber] = [0, undefined];
    }
    const [, , marker, rest] = FENCE.exec(line) ?? [];
    if (marker && !this.fence && !rest.includes("`")) [this.fence, this.fenceOffset] = [marker, this.offset];
    else if (marker?.startsWith(this.fence) && !rest.trim()) this.fence = "";
    if (!line.trim()) this.tableHead = "";
    else if (!this.fence && TABLE_DELIMITER_ROW.test(line)) this.tableHead ||= this.previousLine + line;
    this.previousLine = line;
    this.offset += line.length;
  }
}

/**
 * Returns the offset of a top-level block. If the text is too long and has none, returns an offset
 * inside a block, with the prefix or the list number that continues the block.
 * @param {Segment} segment
 * @returns {{offset: number, prefix?: string, listStart?: number} | undefined}
 */
function findSplit({ text, listStart }) {
  const head = text.slice(0, MAX_SEGMENT_LENGTH);
  const state = new BlockState(listStart);
  for (const [line] of head.matchAll(LINES)) {
    if (state.offset >= MIN_SEGMENT_LENGTH && state.startsTopLevelBlock(line)) return { offset: state.offset };
    if (line.endsWith("\n")) state.addLine(line);
  }
  if (text.length <= MAX_SEGMENT_LENGTH) return undefined;
  if (state.itemOffset > 0) return { offset: state.itemOffset, listStart: state.itemNumber };
  if (state.fence) {
    const offset = state.fenceOffset || parseCodeBlock(text).length;
    return offset < text.length ? { offset } : undefined;
  }
  if (state.offset >= MIN_SEGMENT_LENGTH) return { offset: state.offset, prefix: state.tableHead.length < MIN_SEGMENT_LENGTH / 2 ? state.tableHead : "" };
  const wordOffset = head.lastIndexOf(" ") + 1;
  return { offset: wordOffset >= MIN_SEGMENT_LENGTH ? wordOffset : MAX_SEGMENT_LENGTH - Number(!head.isWellFormed()) };
}

/**
 * Returns the content of the fenced code block at the start of text, and the length of the block.
 * @param {string} text
 */
export function parseCodeBlock(text) {
  const [, indentation = "", marker = ""] = FENCE.exec(text) ?? [];
  const start = text.indexOf("\n");
  const closing = new RegExp(String.raw`(?<=\n)[ \t]*${marker}+[ \t]*(?:\r?\n|$)`).exec(text.slice(start));
  const end = closing ? start + closing.index : text.length;
  const code = text.slice(start + 1, end);
  return {
    code: indentation ? code.replaceAll(new RegExp(String.raw`^[ \t]{1,${indentation.length}}`, "gm"), "") : code,
    length: end + (closing?.[0].length ?? 0),
  };
}

/**
 * Applies transformLine to each line outside fenced code blocks, and closes a block in which text ends.
 * @param {string} text
 * @param {(line: string) => string} transformLine
 */
export function transformProse(text, transformLine) {
  const state = new BlockState();
  const result = text.replaceAll(LINES, (line) => {
    const wasInCode = state.fence;
    state.addLine(line);
    return wasInCode || state.fence ? line : transformLine(line);
  });
  if (!state.fence) return result;
  // A fence with less indentation would end the enclosing list item, and open another block.
  return `${result}\n${FENCE.exec(text.slice(state.fenceOffset))?.[1]}${state.fence}`;
}
