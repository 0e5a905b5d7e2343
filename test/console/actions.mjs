// The user's actions on sessions, with the fake agent.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  waitForAgentText, callApi, getButton, getPermissionCard, buildChunk, createLongSession, createSession, openTab, sendPromptFromPage, runTurn, submitPrompt, waitForTurnEnd, waitUntil, formatUpdates,
} from "./browser.mjs";

test("the keyboard alone starts a session, sends a prompt and approves", async (t) => {
  const page = await openTab(t);
  const tabTo = async (target, key = "Tab") => {
    await target.waitFor();
    await waitUntil(async () => (await target.evaluate((element) => element === document.activeElement)) || void (await page.keyboard.press(key)));
  };
  await tabTo(getButton(page, "Start a session"));
  await page.keyboard.press("Enter");
  await page.locator("textarea:focus").waitFor();
  await page.keyboard.type("@ask");
  await page.keyboard.press("Enter");
  await page.locator("#announcer", { hasText: "waiting for your approval" }).waitFor({ state: "attached" });
  await tabTo(getPermissionCard(page).locator(".primary:enabled"), "Shift+Tab");
  await page.keyboard.press("Enter");
  await waitForAgentText(page, "permission: allow");
  await page.locator(".transcript:focus").waitFor();
});

test("another client's session appears, and is renamed, closed, read and reopened", async (t) => {
  const page = await openTab(t);
  const session = await createSession("From the editor");
  await runTurn(session, "hello");
  await page.getByRole("link", { name: /From the editor.*Idle/ }).click();
  await waitForAgentText(page, "echo: hello");

  await getButton(page, "Rename session").click();
  await page.getByRole("textbox", { name: "Name" }).fill("Renamed");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Renamed" }).waitFor();

  await getButton(page, "Close session").click();
  await getButton(page.getByRole("dialog"), "Close session").click();
  await page.getByText("This session is closed.").waitFor();
  await page.reload();
  await waitForAgentText(page, "echo: hello");
  await page.getByRole("link", { name: /Renamed.*Closed/ }).waitFor();

  await getButton(page, "Reopen").click();
  await sendPromptFromPage(page, "again");
  await waitForAgentText(page, "echo: again");
});

test("leaving a page closes its dialog", async (t) => {
  await createSession("Kept");
  const page = await openTab(t, { route: "#/usage" });
  await page.getByRole("link", { name: /^Kept/ }).click();
  await getButton(page, "Delete session").click();
  await page.getByRole("dialog").waitFor();
  await page.goBack();
  await page.getByRole("dialog").waitFor({ state: "detached" });
});

test("a closed session is deleted, and a session that another client deletes is reported", async (t) => {
  const [closed, open] = [await createSession("To delete"), await createSession()];
  await callApi("DELETE", `/session/${closed}`);
  const page = await openTab(t, { session: closed });
  await page.getByRole("link", { name: /To delete/ }).waitFor();
  await getButton(page, "Delete").click();
  await getButton(page.getByRole("dialog"), "Delete session").click();
  await page.getByRole("link", { name: /To delete/ }).waitFor({ state: "detached" });
  assert.ok(!(await callApi("GET", "/workspace/-/sessions")).sessions.some(({ sessionId }) => sessionId === closed));

  const subscriber = await openTab(t, { session: open });
  await sendPromptFromPage(subscriber, "hello");
  await waitForAgentText(subscriber, "echo: hello");
  await callApi("POST", `/session/${open}/delete`);
  await subscriber.getByText("The session was deleted.").waitFor();
});

test("an unknown session is reported", async (t) => {
  const page = await openTab(t, { session: crypto.randomUUID() });
  await page.getByRole("heading", { name: "No such session" }).waitFor();
});

test("the pickers set the model and the mode, and follow other clients", async (t) => {
  const session = await createSession();
  const page = await openTab(t, { session });
  const switched = page.waitForResponse(/\/model$/);
  await page.getByLabel("Model").selectOption("large");
  await switched;
  await callApi("POST", `/session/${session}/approval-mode`, { mode: "plan" });
  await waitUntil(async () => (await page.getByLabel("Approval mode").inputValue()) === "plan");
  await sendPromptFromPage(page, "@status");
  await waitForAgentText(page, "mode=plan model=large");
});

test("prompts queue behind a turn, one can be withdrawn, and a draft survives a reload", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  for (const text of ["@wait", "withdrawn", "@fail out of credit"]) await sendPromptFromPage(page, text);
  await getButton(page.getByRole("listitem").filter({ hasText: /Queued.*withdrawn/ }), "Remove from the queue").click();
  await page.getByText("Removed from the queue: withdrawn").waitFor();
  await page.locator("textarea:read-write").fill("half a thought");
  await page.reload();
  await getButton(page, "Stop").click();
  await page.locator(".error", { hasText: "out of credit" }).waitFor();
  assert.deepEqual(await page.locator(".user p").allTextContents(), ["@wait", "@fail out of credit"]);
  assert.equal(await page.getByLabel("Prompt", { exact: true }).inputValue(), "half a thought");
});

test("a large diff shows every change, and hidden characters are escaped", async (t) => {
  const lines = Array.from({ length: 30_000 }, (_, i) => `line ${i}\n`);
  const newText = lines.map((line, i) => (i % 100 === 50 ? `changed \u202e${line}` : line)).join("");
  const toolCall = { toolCallId: "big", kind: "edit", content: [{ type: "diff", path: "big.txt", oldText: lines.join(""), newText }] };
  const session = await createSession();
  const options = [{ optionId: "yes", name: "Allow", kind: "allow_once" }];
  await submitPrompt(session, `@call session/request_permission ${JSON.stringify({ toolCall, options })}`);
  const page = await openTab(t, { session });
  assert.equal(await getPermissionCard(page).locator("ins").last().textContent(), "changed ⟨U+202E⟩line 29950\n");
  assert.deepEqual([await getPermissionCard(page).locator("ins").count(), await getPermissionCard(page).locator("del").count()], [300, 300]);
  await getPermissionCard(page).locator(".expand").last().click();
  await getPermissionCard(page).getByText("line 29999").waitFor();
});

test("a chunk without visible text creates no message", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  const _meta = { usage: { totalTokens: 7 } };
  const invisible = ["agent_message_chunk", "agent_thought_chunk", "user_message_chunk"].flatMap((sessionUpdate) => [
    { sessionUpdate: "tool_call", toolCallId: sessionUpdate, title: "Read" },
    { sessionUpdate, _meta },
    { sessionUpdate, content: {}, _meta },
    { ...buildChunk("", sessionUpdate), _meta },
  ]);
  await sendPromptFromPage(page, formatUpdates(buildChunk("\n\n"), ...invisible, { sessionUpdate: "tool_call", toolCallId: "last", title: "Last" }));
  await page.locator(".tool", { hasText: "Last" }).waitFor();
  assert.deepEqual(await page.locator(".entries > :not(.turn)").evaluateAll((all) => all.map((entry) => entry.className)), ["user", "tool", "tool", "tool", "tool"]);
});

test("malformed updates do not stop the transcript", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  const malformed = [{ sessionUpdate: "plan", entries: 7 }, { sessionUpdate: "tool_call", content: 7, status: "completed" }, buildChunk({})];
  await sendPromptFromPage(page, `${formatUpdates(...malformed)}\n@say still here`);
  await waitForAgentText(page, "still here");
  assert.equal(await page.locator(".notice", { hasText: "cannot be shown" }).count(), 2);
});

test("a session of 50,000 events shows its end, keeps few elements and takes a prompt", async (t) => {
  const page = await openTab(t, { session: await createLongSession() });
  await waitForAgentText(page, "The end.");
  const tools = page.locator(".tool");
  const shown = await tools.count();
  assert.ok(shown < 100, `${shown} of 500 tool calls have elements`);
  await getButton(page, "Show earlier messages").click();
  await waitUntil(async () => (await tools.count()) > shown);

  await sendPromptFromPage(page, "@chunks 3000\n@say Still responsive.");
  await waitForAgentText(page, "Still responsive.");
  await waitForTurnEnd(page);
  await waitUntil(() => page.locator(".transcript").evaluate((box) => box.scrollHeight - box.scrollTop - box.clientHeight < 2));
});

test("a truncated history can be loaded in full", async (t) => {
  const session = await createSession();
  await runTurn(session, "the first words");
  await runTurn(session, "@size 4500000");
  await runTurn(session, "the last words");
  const page = await openTab(t, { session });
  await waitForAgentText(page, "echo: the last words");
  assert.equal(await page.locator(".entries").getByText("the first words").count(), 0);
  await getButton(page, "Load the whole history").click();
  await page.locator(".user", { hasText: "the first words" }).waitFor();
});
