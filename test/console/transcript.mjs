// Long messages, copying and permission cards, with the fake agent.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  buildChunk, checkAccessibility, createSession, formatUpdates, getButton, getPermissionCard, isInViewport, openGate, openTab, PHONE, readClipboard, runTurn, submitPrompt, waitForAgentText, waitUntil, WORKSPACE,
} from "./browser.mjs";

const options = [{ optionId: "yes", name: "Allow", kind: "allow_once" }, { optionId: "no", name: "Reject", kind: "reject_once" }];
const formatRequest = (toolCall) => `@call session/request_permission ${JSON.stringify({ toolCall, options })}`;
const repeatText = (count, build) => Array.from({ length: count }, (_, i) => build(i + 1)).join("");
const selectContent = (locator) => locator.evaluate((element) => getSelection().selectAllChildren(element));

test("a code block is copied exactly while it streams, and a selection survives", async (t) => {
  const session = await createSession();
  const page = await openTab(t, { session });
  await submitPrompt(session, `${formatUpdates(buildChunk("Run:\n\n```sh\nif a < b\n\n\tthen"))}\n@wait ${WORKSPACE}/code\n${formatUpdates(buildChunk(" c\n```\n\nDone."))}`);
  await getButton(page, "Copy the code").click();
  assert.equal(await readClipboard(page), "if a < b\n\n\tthen");
  await page.locator(".agent code").evaluate(({ firstChild }) => getSelection().setBaseAndExtent(firstChild, 3, firstChild, 8));
  openGate("code");
  await waitForAgentText(page, "Done.");
  assert.equal(await page.evaluate(() => String(getSelection())), "a < b");
  await getButton(page, "Copy the code").click();
  assert.equal(await readClipboard(page), "if a < b\n\n\tthen c");
});

test("a diff is copied with its blank lines", async (t) => {
  const newText = "first\n\n\n  fourth\n\nlast\n";
  const session = await createSession();
  await runTurn(session, formatUpdates({ sessionUpdate: "tool_call", toolCallId: "t", status: "completed", content: [{ type: "diff", path: "a", newText }] }));
  const page = await openTab(t, { session });
  await selectContent(page.locator(".diff .code"));
  await page.keyboard.press("Control+C");
  assert.equal((await readClipboard(page)).trimEnd(), newText.trimEnd());
  await getButton(page, "Copy the new text").click();
  assert.equal(await readClipboard(page), newText);

  // A page served over plain HTTP has no navigator.clipboard.
  await page.evaluate(() => navigator.clipboard.writeText("").then(() => Object.defineProperty(navigator, "clipboard", { value: undefined, configurable: true })));
  await getButton(page, "Copy the new text").click();
  await page.evaluate(() => delete navigator.clipboard);
  assert.equal(await readClipboard(page), newText);
});

test("a list, a code block and a table that exceed a segment continue", async (t) => {
  const code = repeatText(4000, (n) => `line ${n} <b>\n${n % 100 ? "" : "\n"}`);
  const lists = [12, 200].map((count) => `${repeatText(count, () => `1. ${"word ".repeat(50)}\n\n`)}Next.\n\n`);
  const text = `${lists.join("")}\`\`\`\n${code}\`\`\`\n\n| n |\n|---|\n${repeatText(800, (n) => `| ${n} ${"x".repeat(50)} |\n`)}\nThe end.`;
  const session = await createSession();
  const page = await openTab(t, { session });
  await submitPrompt(session, formatUpdates(...text.match(/[^]{1,9000}/g).map((part) => buildChunk(part))).replaceAll("\n", "\n@sleep 20ms\n"));
  await waitForAgentText(page, "The end.");
  await page.locator(".agent .plain").first().waitFor({ state: "detached" });
  const numbers = await page.locator(".agent ol").evaluateAll((all) => all.flatMap((list) => [...list.children].map((_, i) => `${list.start + i} `)));
  assert.equal(numbers.join(""), [12, 200].map((count) => repeatText(count, (n) => `${n} `)).join(""));
  assert.deepEqual([await page.locator(".agent pre").count(), await page.locator(".agent td").count()], [1, 800]);
  await getButton(page, "Copy the code").dispatchEvent("click");
  assert.equal(await readClipboard(page), code.slice(0, -1));
});

test("a request that arrives out of view has a cue, and a long write has its path beside Allow", async (t) => {
  const session = await createSession();
  const write = { toolCallId: "w", kind: "edit", content: [{ type: "diff", path: "src/deep/config.yaml", newText: repeatText(120, (n) => `key${n}: 1\n`) }] };
  await submitPrompt(session, `${formatUpdates(buildChunk(repeatText(60, (n) => `Paragraph ${n}\n\n`)))}\n@wait ${WORKSPACE}/write\n${formatRequest(write)}`);
  const page = await openTab(t, { session, device: PHONE });
  await page.setViewportSize({ width: 360, height: 640 });
  await waitForAgentText(page, "Paragraph 60");
  await waitUntil(() => isInViewport(page.getByText("Paragraph 60", { exact: true })));
  await page.locator(".transcript").evaluate((scroller) => (scroller.scrollTop -= 1000));
  await getButton(page, "Jump to the end").waitFor();
  openGate("write");
  await getButton(page, "Approval needed").waitFor();
  await checkAccessibility(page, "cue");
  await getButton(page, "Approval needed").tap();
  const actions = getPermissionCard(page).locator(".actions");
  await waitUntil(async () => (await isInViewport(actions.getByText("src/deep/config.yaml"))) && isInViewport(getButton(actions, "Allow")));
  await checkAccessibility(page, "long-write");
});

test("an approved command is in progress, with the output that the agent gives", async (t) => {
  const session = await createSession();
  const toolCall = { toolCallId: "c", kind: "execute", title: "Build", status: "pending", rawInput: { command: "make" } };
  const output = { sessionUpdate: "tool_call_update", toolCallId: "c", content: [{ type: "content", content: { type: "text", text: "compiling" } }] };
  await submitPrompt(session, `${formatRequest(toolCall)}\n@wait ${WORKSPACE}/output\n${formatUpdates(output)}\n@wait`);
  const page = await openTab(t, { session });
  await getButton(page, "Allow").click();
  await page.getByText("Approved · In progress").waitFor();
  openGate("output");
  await page.locator(".tool .output", { hasText: "compiling" }).waitFor();
});
