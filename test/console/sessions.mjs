// The list of sessions, their export, notifications, and keyboard use, with the fake agent.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  buildChunk, callApi, checkAccessibility, createSession, downloadFile, formatUpdates, getButton, openTab, PHONE, runTurn, submitPrompt, waitForAgentText, waitForFocus, waitForTexts, waitUntil,
} from "./browser.mjs";

const getSessionList = (page) => page.getByRole("list", { name: "Sessions" });

test("an export has the whole history, and users' text stays text", async (t) => {
  const session = await createSession("Fix <b>a/b</b>");
  await runTurn(session, "the first ``` words");
  await runTurn(session, "@size 4500000");
  const toolCall = { sessionUpdate: "tool_call", toolCallId: "t", title: "Run *it*", status: "completed", rawInput: { command: "make" }, rawOutput: "done" };
  await runTurn(session, formatUpdates(buildChunk("```go\nunclosed"), toolCall));
  const page = await openTab(t, { session });
  const { name, content } = await downloadFile(page, "Export as Markdown");
  assert.equal(name, "Fix _b_a_b__b_.md");
  assert.ok(String(content).startsWith("# Fix \\<b\\>a/b\\</b\\>\n\n## Prompt by token\n\n````text\nthe first ``` words\n````\n\necho: the first ``` words\n"));
  assert.ok(String(content).endsWith("```go\nunclosed\n```\n\n**Run \\*it\\*** (completed)\n\n```\nmake\n```\n\n```\ndone\n```\n"));
});

test("a notification reports another session's request and the end of its turn, only after an opt-in", async (t) => {
  const [shown, other] = [await createSession(), await createSession("Elsewhere")];
  const page = await openTab(t, { session: shown });
  await page.evaluate(() => {
    // Headless Chromium displays no notification.
    window.shown = [];
    window.Notification = class extends EventTarget {
      static permission = "granted";
      static requestPermission = async () => "granted";
      constructor(title, { body }) {
        super();
        window.shown.push(`${title}: ${body}`);
      }
    };
  });
  await submitPrompt(other, "@ask");
  await page.getByRole("link", { name: /Elsewhere.*Waiting/ }).waitFor();
  await getButton(page, "Notify me when a turn ends or waits").click();
  await page.getByRole("button", { pressed: true }).waitFor();
  const waitForNotifications = (count) => waitUntil(() => page.evaluate((expected) => window.shown.length >= expected, count));
  await callApi("POST", `/session/${other}/cancel`, {});
  await waitForNotifications(1);
  await submitPrompt(other, "@ask");
  await waitForNotifications(2);
  assert.deepEqual(await page.evaluate(() => window.shown), ["Elsewhere: The turn has ended.", "Elsewhere: The agent is waiting for approval."]);
  await getButton(page, "Notify me when a turn ends or waits").click();
  await callApi("DELETE", `/session/${other}`);
});

test("with more sessions than one page", async (t) => {
  const longTitle = `Oldest ${"and longest ".repeat(10)}title`;
  const oldest = await createSession(longTitle);
  await runTurn(oldest, "hello");
  await callApi("DELETE", `/session/${oldest}`);
  for (let i = 0; i < 100; i++) await callApi("DELETE", `/session/${await createSession(`Closed ${i}`)}`);
  const open = await createSession("Alpha");

  await t.test("a closed session past the first page has its title, and the focus stays nearby", async (sub) => {
    const page = await openTab(sub, { session: oldest });
    await page.getByRole("heading", { name: longTitle }).waitFor();
    await waitForAgentText(page, "echo: hello");
    await waitForFocus(getButton(page, "Reopen"));

    await getButton(page, "Show older sessions").press("Enter");
    await waitForFocus(getSessionList(page).getByRole("link").nth(100));
    await page.keyboard.press("ArrowDown");
    await waitForFocus(getSessionList(page).getByRole("link", { name: "Oldest" }));
    assert.equal(await page.locator(":focus").getAttribute("title"), longTitle);
    assert.equal(await getSessionList(page).locator('[tabindex="0"]').count(), 1);
  });

  await t.test("the keyboard closes, reopens and renames a session, and skips the sidebar", async (sub) => {
    const page = await openTab(sub, { session: open });
    const prompt = page.getByLabel("Prompt", { exact: true });
    await waitForFocus(prompt);
    await getButton(page, "Close session").press("Enter");
    await getButton(page.getByRole("dialog"), "Close session").press("Enter");
    await waitForFocus(getButton(page, "Reopen"));
    await page.keyboard.press("Enter");
    await waitForFocus(prompt);

    await getButton(page, "Rename session").press("Enter");
    await page.keyboard.type("Beta");
    await page.keyboard.press("Enter");
    await page.getByRole("heading", { name: "Beta", exact: true }).waitFor();

    await getButton(page, "New session").press("Shift+Tab");
    await waitForFocus(page.getByRole("link", { name: "Skip to the main content" }));
    await page.keyboard.press("Enter");
    await waitForFocus(prompt);
  });

  await t.test("the search and the filter reach every page, and an open session is deleted", async (sub) => {
    await callApi("PATCH", `/session/${open}/metadata`, { displayName: "Newest" });
    const page = await openTab(sub, { session: open });
    const titles = getSessionList(page).locator("bdi");
    await page.getByLabel("Search sessions").fill("EST");
    await waitForTexts(titles, ["Newest", longTitle]);
    await page.getByLabel("Filter sessions").selectOption("Closed");
    await waitForTexts(titles, [longTitle]);
    await page.getByLabel("Filter sessions").selectOption("Open");
    await waitForTexts(titles, ["Newest"]);
    await getButton(page, "Delete session").click();
    await getButton(page.getByRole("dialog"), "Delete session").click();
    await page.getByText("No session matches.").waitFor();
  });

  await t.test("a phone in landscape shows several sessions at once", async (sub) => {
    const page = await openTab(sub, { session: oldest, device: PHONE });
    await page.setViewportSize({ width: 740, height: 360 });
    await getButton(page, "Menu").click();
    const links = getSessionList(page).getByRole("link");
    await links.nth(5).evaluate((link) => link.scrollIntoView());
    const isUncovered = (link) => link.contains(document.elementFromPoint(50, link.getBoundingClientRect().bottom - 5));
    assert.ok(await links.nth(9).evaluate(isUncovered));
    await links.nth(0).evaluate((link) => link.closest("nav").scrollTo(0, 0));
    await checkAccessibility(page, "landscape");
  });
});
