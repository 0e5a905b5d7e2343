// The console with the real agent behind the daemon.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { once } from "node:events";
import { test } from "node:test";
import {
  waitForAgentText, callApi, openBlankTab, getButton, getPermissionCard, waitForConnectionState, DAEMON_URL, injectFault, checkAccessibility, createSession, openTab, PHONE, sendPromptFromPage, PROXY_URL,
  checkBothSizes, openGate, runTurn, TOKEN, waitForTexts, waitForTurnEnd, waitUntil, WORKSPACE,
} from "./browser.mjs";

test("a wrong token is rejected, and the right one signs in until a sign-out in any tab", async (t) => {
  const page = await openTab(t, { token: "" });
  await page.getByLabel("Access token").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByText("The workspace rejected this token.").waitFor();

  await page.getByLabel("Access token").fill(` ${TOKEN} `);
  await page.getByLabel("Remember on this device").check();
  await getButton(page, "Sign in").click();
  await waitForConnectionState(page, "Connected");
  const second = await openTab(t, { token: "" });
  await waitForConnectionState(second, "Connected");

  await getButton(page, "Sign out").click();
  for (const tab of [page, second]) {
    await tab.getByLabel("Access token").waitFor();
    assert.equal(await tab.evaluate(() => localStorage.length + sessionStorage.length), 0);
  }
});

test("a token in the fragment signs in, and is removed from the URL and the tab's history", async (t) => {
  const page = await openTab(t);
  await waitForConnectionState(page, "Connected");
  const { entries } = await (await page.context().newCDPSession(page)).send("Page.getNavigationHistory");
  assert.deepEqual(entries.map(({ url }) => url).filter((url) => url.includes(TOKEN)), []);
  await page.reload();
  await waitForConnectionState(page, "Connected");
});

test("a turn streams, is cancelled, and a thought stays collapsed", async (t) => {
  const page = await openTab(t);
  await getButton(page, "New session").click();
  await sendPromptFromPage(page, "@stream 5000 20");
  await waitForAgentText(page, "w3 ");
  await page.getByRole("link", { name: /@stream 5000 20.*Working/ }).waitFor();
  await waitForAgentText(page, "w30 ");
  await getButton(page, "Stop").click();
  await page.locator(".notice", { hasText: "The turn was cancelled." }).waitFor();

  await sendPromptFromPage(page, "@think");
  await waitForAgentText(page, "pong");
  assert.equal(await page.getByText("thinking", { exact: true }).count(), 0);
  await page.getByText("Thoughts").click();
  await page.getByText("thinking", { exact: true }).waitFor();
});

test("an edit approved in one of two tabs is applied, and its card is removed from both", async (t) => {
  const session = await createSession("Two tabs");
  const [desktop, phone] = [await openTab(t, { session }), await openTab(t, { session, device: PHONE })];
  const file = `${WORKSPACE}/greeting.txt`;
  await sendPromptFromPage(desktop, `@write ${file} hello there`);
  for (const page of [desktop, phone]) {
    await getPermissionCard(page).locator("ins", { hasText: "hello there" }).waitFor();
    await waitUntil(async () => (await page.title()).startsWith("(1) Approval needed"));
  }
  await desktop.getByRole("link", { name: /Two tabs.*Waiting for approval/ }).waitFor();
  await checkAccessibility(phone, "edit");
  assert.ok(!existsSync(file));

  await getButton(getPermissionCard(phone), "Allow").click();
  for (const page of [desktop, phone]) {
    await getPermissionCard(page).waitFor({ state: "detached" });
    await page.locator(".tool", { hasText: "Approved" }).locator("ins", { hasText: "hello there" }).waitFor();
    await waitUntil(async () => (await page.title()).startsWith("Two tabs"));
  }
  assert.equal(readFileSync(file, "utf8"), "hello there");
});

test("a command shows in full, survives a reload, and does not run if rejected", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  const command = `touch rejected.txt # ${"long ".repeat(60)}end`;
  await sendPromptFromPage(page, `@shell ${command}`);
  await getPermissionCard(page).waitFor();
  await page.reload();
  assert.equal(await getPermissionCard(page).locator(".command").textContent(), command);
  await checkAccessibility(page, "command");
  await getButton(getPermissionCard(page), "Reject").click();
  await page.locator(".tool", { hasText: "Rejected" }).waitFor();
  await waitForTurnEnd(page);
  assert.ok(!existsSync(`${WORKSPACE}/rejected.txt`));
});

test("the mode picker reaches the agent, and a command's output shows", async (t) => {
  const session = await createSession();
  const page = await openTab(t, { session });
  await page.getByLabel("Approval mode").selectOption("yolo");
  await waitUntil(async () => (await callApi("GET", `/session/${session}/context`)).state.modes.currentModeId === "yolo");
  await sendPromptFromPage(page, "@shell touch ran.txt && echo $((6 * 7))");
  await waitForAgentText(page, "tool said");
  await page.locator(".tool summary").click();
  await waitForTexts(page.locator(".tool .output"), ["42"]);
});

test("an approved command is in progress until it ends", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  await sendPromptFromPage(page, "@shell touch started; until test -e gate; do sleep 0.1; done");
  await getButton(page, "Allow").click();
  await waitUntil(() => existsSync(`${WORKSPACE}/started`));
  await page.getByText("Approved · In progress").waitFor();
  openGate("gate");
  await page.getByRole("img", { name: "Done" }).waitFor();
});

test("an attached file reaches the model, /help lists the commands, and a terminal's command fails plainly", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  await sendPromptFromPage(page, "/help");
  await page.getByRole("dialog").getByText("/compress", { exact: true }).waitFor();
  await checkBothSizes(page, "commands");
  await page.keyboard.press("Escape");
  await sendPromptFromPage(page, "/theme");
  await waitForTexts(page.locator(".error span"), [`The command "/theme" is not supported in this mode.`]);

  await page.locator("input[type=file]").setInputFiles({ name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("attached words") });
  await getButton(page, "Remove notes.txt").waitFor();
  await sendPromptFromPage(page, "@pong");
  await waitForAgentText(page, "pong");
  await sendPromptFromPage(page, "@history");
  await waitForAgentText(page, "attached words");
});

test("the agent's questions are answered in a form", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  const buildOptions = (...labels) => labels.map((label) => ({ label, description: `Use ${label}.` }));
  const questions = [
    { question: "Which database?", header: "Database", options: buildOptions("SQLite", "Postgres"), multiSelect: false },
    { question: "Which checks?", header: "Checks", options: buildOptions("Lint", "Tests"), multiSelect: true },
  ];
  await sendPromptFromPage(page, `@tool ask_user_question ${JSON.stringify({ questions })}`);
  await getPermissionCard(page).getByLabel("Postgres").check();
  await getButton(getPermissionCard(page), "Submit").click();
  await page.getByText("Answer each question first.").waitFor();
  await getPermissionCard(page).getByLabel("Lint").check();
  await getPermissionCard(page).getByLabel("Another answer").last().fill("Fuzzing");
  await page.getByRole("link", { name: "Files" }).click();
  await page.getByRole("heading", { name: "Files" }).waitFor();
  await page.goBack();
  await getPermissionCard(page).locator(".primary:enabled").waitFor();
  await checkBothSizes(page, "questions");
  await getButton(getPermissionCard(page), "Submit").click();
  await waitForAgentText(page, /Postgres[^]*Lint, Fuzzing/);
  await waitForTexts(page.locator(".tool .body > * > *"), ["Which database?", "Postgres", "Which checks?", "Lint, Fuzzing"]);
  await checkBothSizes(page, "answers");
});

test("a disconnect and a reload during a turn lose and duplicate no text", async (t) => {
  const page = await openTab(t, { session: await createSession(), base: PROXY_URL });
  const readWords = () => page.locator(".agent .markdown").innerText().then((text) => text.trim().split(/\s+/));
  const assertConsecutive = (list) => assert.deepEqual(list, list.map((_, i) => `w${i}`));
  await sendPromptFromPage(page, "@stream 20000 20");
  await waitForAgentText(page, "w5 ");

  await injectFault("down");
  await waitForConnectionState(page, "Reconnecting");
  const countAtDisconnect = (await readWords()).length;
  await injectFault("up");
  await waitForConnectionState(page, "Connected");
  await waitForAgentText(page, `w${countAtDisconnect + 50} `);
  assertConsecutive(await readWords());

  const atReload = (await readWords()).length;
  await page.reload();
  await waitForAgentText(page, `w${atReload + 50} `);
  await getButton(page, "Stop").click();
  await waitForTurnEnd(page);
  assertConsecutive(await readWords());
  assert.equal(await page.locator(".user").count(), 1);
});

test("markup in the agent's output, a file and a title stays text", async (t) => {
  const markup = `<img src=x onerror=alert(1)>`;
  const session = await createSession(markup);
  writeFileSync(`${WORKSPACE}/${markup}`, `<script>alert(2)</script>\n`);
  await runTurn(session, `${markup} <script>alert(3)</script> [link](javascript:alert(4)) ![picture](${PROXY_URL}/x.png) **bold**`);
  const page = await openTab(t, { session });
  const assertNoActiveMarkup = async () => assert.equal(await page.locator("#app :is(script, [onerror], [href^=javascript], img:not(.brand img))").count(), 0);

  await sendPromptFromPage(page, "@history");
  await waitForAgentText(page, `${markup} <script>alert(3)</script> link Image: picture bold`);
  assert.equal(await page.locator(".agent strong").textContent(), "bold");
  await page.getByRole("heading", { name: markup }).waitFor();
  await page.getByRole("link", { name: markup }).waitFor();
  assert.ok((await page.title()).includes(markup));
  await assertNoActiveMarkup();

  await page.getByRole("link", { name: "Files" }).click();
  await page.getByRole("main").getByRole("link", { name: markup }).click();
  await page.locator(".code", { hasText: "<script>alert(2)</script>" }).waitFor();
  await assertNoActiveMarkup();
});

test("another page cannot frame the console", async (t) => {
  const framingServer = createServer((_, response) => response.setHeader("Content-Type", "text/html").end(`<iframe src="${DAEMON_URL}/"></iframe>`));
  await once(framingServer.listen(0, "127.0.0.1"), "listening");
  t.after(() => framingServer.close());
  const page = await openBlankTab(t);
  const blockedRequest = page.waitForEvent("requestfailed");
  await page.goto(`http://127.0.0.1:${framingServer.address().port}`);
  assert.equal((await blockedRequest).failure().errorText, "net::ERR_BLOCKED_BY_RESPONSE");
});
