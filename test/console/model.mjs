// Tests the page's pure modules with seeded random input.

import assert from "node:assert/strict";
import { test } from "node:test";
import { diffLines } from "../../internal/console/static/model/diff.js";
import { formatTranscript } from "../../internal/console/static/model/export.js";
import { parsePatch } from "../../internal/console/static/model/patch.js";
import { parseCodeBlock, splitSegments, MAX_SEGMENT_LENGTH } from "../../internal/console/static/model/segments.js";
import { EventParser } from "../../internal/console/static/model/sse.js";
import { Transcript } from "../../internal/console/static/model/transcript.js";

let seed = 1;
const getRandomInt = (n) => (seed = (seed * 48_271) % 2_147_483_647) % n;
const getRandomText = (count, words) => Array.from({ length: count }, () => words[getRandomInt(words.length)]).join("");

const splitText = (text) => splitSegments({ text }).map((segment) => segment.text);

function checkDiff(before, after) {
  const lines = diffLines(before, after);
  const joinSide = (other) => lines.filter(({ op }) => op !== other).map(({ text }) => text).join("");
  assert.equal(joinSide("+"), before);
  assert.equal(joinSide("-"), after);
  return lines;
}

test("a diff reproduces both texts exactly", () => {
  const words = ["a\n", "b\n", "c\n", "d\r\n", "e\n", "f\n", "\n", "g"];
  for (let run = 0; run < 3000; run++) checkDiff(getRandomText(getRandomInt(14), words), getRandomText(getRandomInt(14), words));
  checkDiff(getRandomText(100_000, ["a\n", "b\n"]), getRandomText(100_000, ["a\n", "b\n"]));
});

test("a diff marks no more than what changed, among repeated lines too", () => {
  assert.equal(checkDiff("a\nx\nx\ny\nx\nb\n", "c\nx\nx\nx\nd\n").map(({ op }) => op).join(""), "-+  - -+");
});

test("segments concatenate to the text, and end between blocks, never in a fence", () => {
  const blocks = ["Some words.\n\n", "- item\n\n  more\n\n", "```\na\n\nb\n```\n\n", "~~~~\n```\n\nc\n~~~~\r\n\r\n"];
  const text = getRandomText(3000, blocks);
  const segments = splitText(text);
  assert.equal(segments.join(""), text);
  assert.ok(segments.length > 10);
  for (const segment of segments) assert.equal(blocks.reduce((rest, block) => rest.replaceAll(block, ""), segment), "");
});

test("an oversized block is split between characters", () => {
  for (const text of [`a${"😀".repeat(50_000)}`, "word ".repeat(20_000), "`".repeat(100_000)]) {
    const segments = splitText(text);
    assert.equal(segments.join(""), text);
    assert.ok(segments.every((segment) => segment.length <= MAX_SEGMENT_LENGTH && segment.isWellFormed()));
  }
});

test("a long code block is one segment, and a list keeps its numbers, for any fragmentation", () => {
  const code = "  a\r\n\n```\n".repeat(8000);
  const text = `Intro\n\n${`3. ${"word ".repeat(20)}\n\n`.repeat(800)}Code:\n~~~~ go\n${code}~~~~\r\nThe end.`;
  for (let run = 0; run < 10; run++) {
    const segments = [{ text: "" }];
    for (let offset = 0; offset < text.length; ) {
      const last = segments.pop();
      segments.push(...splitSegments({ ...last, text: last.text + text.slice(offset, (offset += getRandomInt(3000))) }));
    }
    assert.equal(segments.map((segment) => segment.text).join(""), text);
    assert.deepEqual(segments.filter((segment) => segment.text.length > MAX_SEGMENT_LENGTH).map((segment) => parseCodeBlock(segment.text).code), [code]);
    let nextNumber = 3;
    for (const segment of segments.filter((each) => each.text.includes("3. "))) {
      assert.equal(segment.listStart ?? 3, nextNumber);
      nextNumber += segment.text.match(/^3\. /gm).length;
    }
  }
});

test("a patch yields numbered lines, whatever they start with, and any text can be parsed", () => {
  const patch = "diff --git a/f b/f\nold mode 100644\n--- a/f\n+++ b/f\n@@ -7,2 +9,2 @@ func\n \n--- x\n\\ No newline at end of file\n+@@ -1 +1 @@\r\n";
  const actual = parsePatch(patch).flatMap(({ heading, lines }) => [heading, ...lines.map(({ op, text, before, after }) => `${before}|${after}|${op}${text}`)]);
  assert.deepEqual(actual, ["old mode 100644", "@@ -7,2 +9,2 @@ func", "7|9| \n", "8|undefined|--- x\n", "No newline at end of file", "undefined|10|+@@ -1 +1 @@\r\n"]);
  for (let run = 0; run < 2000; run++) {
    const text = getRandomText(getRandomInt(30), ["@@ -1 +1 @@", "\n", "+", "-", " ", "\\", "x"]);
    for (const line of parsePatch(text).flatMap(({ lines }) => lines)) assert.ok(text.includes(line.op + line.text));
  }
});

test("an export has the agent's HTML as text, its images as links, and its code unchanged", () => {
  const cases = [
    ["<img src=x> <!-- </b>", "\\<img src=x> \\<!-- \\</b>"],
    ["![a](https://example.com/secret)", "\\![a](https://example.com/secret)"],
    ["\\<b> \\\\<b> \\`<b>`", "\\<b> \\\\\\<b> \\`\\<b>`"],
    ["`<b>` ``a`<b>`` 1 < 2 <https://example.com>"],
    ["```html\n<b>\n```\n<b>", "```html\n<b>\n```\n\\<b>"],
    ["1. Run:\n   ```sh\n   <in", "1. Run:\n   ```sh\n   <in\n   ```"],
  ];
  for (const [text, expected = text] of cases) {
    assert.equal(formatTranscript("T", [{ kind: "agent", text }]), `# T\n\n${expected}\n`);
    assert.ok(formatTranscript("T", [{ kind: "thought", text }]).endsWith(`${expected.replaceAll(/^/gm, "> ")}\n`));
  }
});

test("undoing an undo puts the turn back in effect", () => {
  const transcript = new Transcript();
  const states = [1, 2, 3, 4].map((turn) => {
    transcript.applyEvent({ type: turn > 1 ? "turn_undone" : "turn_changes", data: { turn, undoes: turn - 1 || undefined, fileCount: 1 } });
    return transcript.entries.map(({ isUndone }) => (isUndone ? "u" : "-")).join("");
  });
  assert.deepEqual(states, ["-", "u-", "-u-", "u-u-"]);
});

test("the notice of a withdrawn prompt has an excerpt, and keeps the whole text for restoring", () => {
  const [transcript, text] = [new Transcript(), `a\n\n${"😀".repeat(500)}`];
  transcript.applyEvent({ type: "pending_prompt_added", data: { promptId: "1", text } });
  transcript.applyEvent({ type: "turn_complete", data: { promptId: "1", stopReason: "cancelled" } });
  const [notice] = transcript.entries;
  assert.deepEqual([notice.text, notice.prompt.text], [`Removed from the queue: a ${"😀".repeat(117)}…`, text]);
});

test("a stream yields the same events for any fragmentation", () => {
  const events = Array.from({ length: 20 }, (_, i) => ({ id: i + 1, type: "x", data: "data: a\nb\u2028" }));
  const stream = `retry: 3000\n\n${events.map((event) => `id: ${event.id}\ndata: ${JSON.stringify(event)}\n\n: heartbeat\n\n`).join("")}`;
  for (let run = 0; run < 200; run++) {
    const parser = new EventParser();
    const actual = [];
    for (let offset = 0; offset < stream.length; ) actual.push(...parser.parseChunk(stream.slice(offset, (offset += getRandomInt(90)))));
    assert.deepEqual(actual, events);
  }
});

test("the end of a turn stops its tools, withdraws its requests and starts a new message", () => {
  const transcript = new Transcript();
  const applyUpdate = (promptId, data) => transcript.applyEvent({ type: "session_update", promptId, data: { update: data } });
  const applyChunk = (promptId, text) => applyUpdate(promptId, { sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
  applyUpdate("1", { sessionUpdate: "tool_call", toolCallId: "t", title: "Run", status: "in_progress" });
  transcript.applyEvent({ type: "permission_request", data: { requestId: "of no turn", toolCall: { toolCallId: "u" }, options: [] } });
  transcript.applyEvent({ type: "permission_request", promptId: "1", data: { requestId: "r", toolCall: { toolCallId: "t" }, options: [] } });
  applyChunk("1", "a");
  applyChunk("1", "b");
  assert.equal(transcript.turn, "1");
  transcript.applyEvent({ type: "turn_complete", data: { promptId: "1", stopReason: "end_turn" } });
  assert.deepEqual([transcript.turn, ...transcript.permissions.keys()], ["", "of no turn"]);
  applyChunk("2", "c");
  assert.deepEqual(transcript.entries.map((entry) => entry.text ?? entry.call.status), ["stopped", "ab", "c"]);
});

test("a gap inside the history is marked, and the entries before it are kept", () => {
  let transcript = new Transcript();
  transcript.applyEvent({ type: "notice", data: { level: "info", message: "first" } });
  transcript.applyEvent({ type: "history_truncated", data: { reason: "events_lost", fullTranscriptAvailable: true } });
  transcript.applyEvent({ type: "notice", data: { level: "error", message: "second" } });
  transcript = transcript.continueAfterGap({ reason: "ring_evicted", earliestAvailableId: 9 });
  assert.deepEqual([transcript.partial, ...transcript.entries.map(({ kind }) => kind)], [false, "notice", "warning", "error", "warning"]);
  assert.deepEqual(transcript.continueAfterGap({ reason: "epoch_reset", earliestAvailableId: 1 }).entries, []);
});
