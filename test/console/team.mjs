// Changes, people and cost, with the real agent in a git checkout. Alice is a developer, and Vera a viewer.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import {
  callApi, checkBothSizes, createSession, getButton, getPermissionCard, openGate, openTab, runTurn, sendPromptFromPage, submitPrompt, waitForFocus, waitForTexts, waitForTurnEnd, waitUntil, WORKSPACE,
} from "./browser.mjs";

const { DEVELOPER_TOKEN, VIEWER_TOKEN, ORIGIN } = process.env;
const session = await createSession("Prices");
const readPrices = () => readFileSync(`${WORKSPACE}/prices.txt`, "utf8");
const getChanges = (page, name) => page.getByRole("group", { name });
const listControls = (page) => page.getByRole("main").locator(":is(button, input, select, textarea):visible").evaluateAll((all) => all.map((each) => each.ariaLabel ?? each.textContent));

test("Push is offered without a change, because it may revert an earlier push", async (t) => {
  const page = await openTab(t, { route: "#/changes" });
  await page.getByText("No changes").waitFor();
  await getButton(page, "Push").click();
  await getButton(page.getByRole("dialog"), "Push").click();
  await page.getByText("There is nothing to push.").waitFor();
});

test("a turn's author, approver, tokens and diff are shown, and a viewer has no control", async (t) => {
  const [alice, vera] = [await openTab(t, { session, token: DEVELOPER_TOKEN }), await openTab(t, { session, token: VIEWER_TOKEN })];
  await sendPromptFromPage(alice, "@shell sed -i s/2/3/ prices.txt && echo new > notes.txt");
  await getPermissionCard(vera).getByText("Waiting for a developer's answer.").waitFor();
  assert.deepEqual(await listControls(vera), ["Export as Markdown"]);
  await waitForTexts(vera.locator(".nav-links a"), ["Changes", "Usage"]);
  await vera.getByText("vera (shared by alice) · viewer").waitFor();
  assert.equal(await getButton(vera, "New session").count(), 0);
  await checkBothSizes(vera, "viewer");

  await getButton(alice, "Allow").click();
  for (const page of [alice, vera]) {
    await waitForTexts(page.locator(".user .author"), ["alice"]);
    await page.getByText("Approved by alice", { exact: true }).waitFor();
    await page.locator(".tokens", { hasText: /^[\d,]+ tokens$/ }).waitFor();
    const changes = getChanges(page, "Turn 1 changed 2 files");
    await changes.getByText("prices.txt").click();
    await waitForTexts(changes.locator("del, ins"), ["pear 2\n", "pear 3\n"]);
  }
  assert.deepEqual(await listControls(vera), ["Export as Markdown"]);
  await checkBothSizes(alice, "turn-changes");
});

test("an undo is previewed, applied and redone, and a conflict changes nothing", async (t) => {
  const page = await openTab(t, { session, token: DEVELOPER_TOKEN });
  const [turn, dialog] = [getChanges(page, "Turn 1 changed"), page.getByRole("dialog")];
  const changed = readPrices();
  writeFileSync(`${WORKSPACE}/prices.txt`, changed.replace("3", "9"));
  await getButton(turn, "Undo").click();
  await dialog.getByText("prices.txt").waitFor();
  await getButton(dialog, "Close").click();
  assert.match(readPrices(), /pear 9/);

  writeFileSync(`${WORKSPACE}/prices.txt`, changed);
  await getButton(turn, "Undo").click();
  await waitForTexts(dialog.locator("summary, del, ins"), ["notes.txtdeleted+0−1", "new\n", "prices.txt+1−1", "pear 3\n", "pear 2\n"]);
  await checkBothSizes(page, "undo");
  assert.equal(readPrices(), changed);
  await getButton(dialog, "Undo").click();
  await turn.getByText("Undone").waitFor();
  assert.deepEqual([readPrices(), existsSync(`${WORKSPACE}/notes.txt`)], ["apple 1\npear 2\n", false]);

  await page.reload();
  await getButton(getChanges(page, "The undo of turn 1 by alice"), "Redo").click();
  await getButton(dialog, "Redo").click();
  await getButton(turn, "Undo").waitFor();
  assert.equal(readPrices(), changed);
});

test("the undo of a turn that overlapped another needs a confirmation", async (t) => {
  const [first, second] = [await createSession(), await createSession()];
  for (const id of [first, second]) await callApi("POST", `/session/${id}/approval-mode`, { mode: "yolo" });
  await submitPrompt(first, "@shell touch .git/started; until test -e .git/gate; do sleep 0.1; done");
  await waitUntil(() => existsSync(`${WORKSPACE}/.git/started`));
  const page = await openTab(t, { session: second });
  await sendPromptFromPage(page, "@shell echo x > overlap.txt");
  await page.getByText("overlapped another turn").waitFor();
  openGate(".git/gate");
  await waitUntil(async () => !(await callApi("GET", `/session/${first}/status`)).hasActivePrompt);
  await getButton(page, "Undo").click();
  await getButton(page, "Undo anyway").click();
  await getButton(page, "Redo").waitFor();
  assert.ok(!existsSync(`${WORKSPACE}/overlap.txt`));
});

test("a long list of changed files is collapsed, and the workspace's diff follows another client's undo", async (t) => {
  const sessionId = await createSession();
  await callApi("POST", `/session/${sessionId}/approval-mode`, { mode: "yolo" });
  const page = await openTab(t, { session: sessionId });
  await sendPromptFromPage(page, "@shell touch $(seq 10 29)");
  await getButton(page, "Show 12 more files").press("Enter");
  await waitForFocus(page.locator(".file-change summary", { hasText: "18" }));
  await page.getByRole("link", { name: "Changes" }).click();
  await page.getByText("22 files changed").waitFor();
  await callApi("POST", "/workspace/undo", { sessionId });
  await page.getByText(/^2 files changed/).waitFor();
});

test("the workspace's diff is shown to a viewer, and pushed by a developer", async (t) => {
  const vera = await openTab(t, { route: "#/changes", token: VIEWER_TOKEN });
  await waitForTexts(vera.locator("ins"), ["new\n", "pear 3\n"]);
  assert.deepEqual(await listControls(vera), ["Refresh"]);

  const page = await openTab(t, { route: "#/changes", token: DEVELOPER_TOKEN });
  async function pushBranch(branch) {
    await getButton(page, "Push").click();
    await page.getByLabel("Branch").fill(branch);
    await page.getByLabel("Commit message").fill("Raise a price");
    if (branch === "qwen/prices") await checkBothSizes(page, "push");
    await getButton(page.getByRole("dialog"), "Push").click();
  }
  await pushBranch("a..b");
  await page.locator(".error", { hasText: "a..b" }).waitFor();
  await pushBranch("qwen/prices");
  assert.equal(await page.getByRole("link", { name: "Open a pull request" }).getAttribute("href"), "https://git.example.com/shop/pull/new/qwen/prices");
  assert.equal(String(execFileSync("git", ["-C", ORIGIN, "log", "-1", "--format=%an: %s", "qwen/prices"])), "alice: Raise a price\n");
  await checkBothSizes(page, "changes");
});

test("the workspace's diff follows a turn, and has large and binary files", async (t) => {
  const page = await openTab(t, { route: "#/changes" });
  await page.getByText("2 files changed").waitFor();
  writeFileSync(`${WORKSPACE}/large.txt`, `${`${"x".repeat(199)}\n`.repeat(1500)}last\n`);
  writeFileSync(`${WORKSPACE}/data.bin`, Buffer.from([0, 1]));
  await runTurn(session, "@pong");
  await page.getByText("large.txt").click();
  await page.locator("button", { hasText: "Show the whole diff" }).press("Enter");
  assert.equal(await page.locator('[data-line="1501"]').textContent(), "last\n");
  await page.getByText("A binary file has no diff.").waitFor({ state: "attached" });
});

test("markup in a changed file's name and lines stays text", async (t) => {
  const markup = "<img src=x onerror=alert(1)>";
  writeFileSync(`${WORKSPACE}/${markup}\u202e`, `${markup}\n`);
  t.after(() => rmSync(`${WORKSPACE}/${markup}\u202e`));
  const page = await openTab(t, { route: "#/changes" });
  await waitForTexts(page.locator(".file-change", { hasText: markup }).locator(".path, ins"), [`${markup}\u27e8U+202E\u27e9`, `${markup}\n`]);
});

test("a model's error and an exhausted budget stay in the transcript, and usage is shown", async (t) => {
  const page = await openTab(t, { session, token: DEVELOPER_TOKEN });
  const modelError = page.locator(".error", { hasText: /Model "demo".*401/ }).last();
  const budgetError = page.locator(".error", { hasText: /budget/ }).last();
  await sendPromptFromPage(page, "@fail 401");
  await modelError.waitFor();
  await waitForTurnEnd(page);
  await waitUntil(async () => {
    await runTurn(session, "@pong");
    return (await callApi("GET", "/workspace/-/sessions")).sessions[0].turnError?.code === "budget_exceeded";
  });
  await budgetError.waitFor();
  await page.reload();
  await budgetError.waitFor();
  await modelError.waitFor();
  await page.locator(".warning", { hasText: /budget/ }).waitFor();
  await checkBothSizes(page, "budget");

  await page.getByRole("navigation").getByText(/^[\d,]+ of [\d,]+ tokens today$/).waitFor();
  await page.getByRole("link", { name: "Usage" }).click();
  await page.getByRole("row", { name: /^alice/ }).waitFor();
  await checkBothSizes(page, "usage");
});

test("the tokens that belong to no user have their own row", async (t) => {
  const page = await openTab(t, { route: "#/changes" });
  const json = { ...(await callApi("GET", "/workspace/usage")), days: [{ inputTokens: 50, outputTokens: 9 }], users: [{ user: "alice", turns: 1, inputTokens: 10, outputTokens: 5 }] };
  await page.route(/usage\?days=30/, (route) => route.fulfill({ json, headers: { "X-Qwen-Daemon": "1" } }));
  await page.getByRole("link", { name: "Usage" }).click();
  await page.getByRole("row", { name: /^No user.* 40 0 4$/ }).waitFor();
});
