// The prompt box and the queue, with the fake agent.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { callApi, checkAccessibility, checkBothSizes, createSession, formatUpdates, getButton, isInViewport, openTab, PHONE, runTurn, sendPromptFromPage, submitPrompt, waitForTexts, WORKSPACE } from "./browser.mjs";

const getPrompt = (page) => page.getByLabel("Prompt", { exact: true });
const getQueuedTexts = (page) => page.getByRole("list", { name: "Queued prompts" }).locator("bdi");

async function createBusySession(...queued) {
  const session = await createSession();
  for (const text of ["@wait", ...queued]) await submitPrompt(session, text);
  return session;
}

/** Returns the ids of the prompts that the page has requested to cancel. */
function recordCancels(page) {
  const promptIds = [];
  page.on("request", (request) => request.url().endsWith("/cancel") && promptIds.push(request.postDataJSON().promptId));
  return promptIds;
}

test("a double tap withdraws one prompt, whose text can be restored after a reload", async (t) => {
  const page = await openTab(t, { session: await createBusySession("upper", "lower\nprompt"), device: PHONE });
  const cancels = recordCancels(page);
  await waitForTexts(getQueuedTexts(page), ["upper", "lower\nprompt"]);
  await checkAccessibility(page, "queue");
  // The second tap comes as soon as the upper row has moved under the finger.
  await getQueuedTexts(page).last().evaluate((text) => {
    const list = text.closest("ul");
    new MutationObserver(() => list.querySelector("button").click()).observe(list, { childList: true });
  });
  await getButton(page, "Remove from the queue").last().tap();
  await page.getByText("Removed from the queue: lower").waitFor();
  await page.reload();
  await getPrompt(page).fill("draft");
  await getButton(page, "Restore the prompt").tap();
  assert.equal(await getPrompt(page).inputValue(), "draft\n\nlower\nprompt");
  assert.deepEqual([cancels.length, await getQueuedTexts(page).allTextContents()], [1, ["upper"]]);
});

test("a double click on Stop cancels one turn, however slow it is", async (t) => {
  const session = await createBusySession("second @wait\n@wait");
  const page = await openTab(t, { session });
  const cancels = recordCancels(page);
  await getButton(page, "Stop").click();
  await page.locator(".user", { hasText: "second" }).waitFor();
  await getButton(page, "Stop").hover();
  await page.locator("button:not([aria-disabled])", { hasText: "Stop" }).waitFor();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await getButton(page, "Restore the prompt").click();
  assert.equal(await getPrompt(page).inputValue(), "@wait");
  assert.deepEqual([cancels.length, (await callApi("GET", `/session/${session}/status`)).hasActivePrompt], [1, true]);
});

test("a full queue is reported plainly, and the prompt is kept", async (t) => {
  const page = await openTab(t, { session: await createBusySession("2", "3", "4", "5") });
  await sendPromptFromPage(page, "sixth");
  await waitForTexts(page.locator(".toast"), ["The session has 5 running or queued prompts, which is the limit: wait for a turn to end, or cancel a prompt"]);
  assert.equal(await getPrompt(page).inputValue(), "sixth");
});

test("files are attached, pasted, rejected, sent, and restored with their prompt", async (t) => {
  const page = await openTab(t, { session: await createBusySession() });
  const names = page.getByRole("list", { name: "Attachments" }).locator("bdi");
  const attachFile = (name, buffer) => page.locator("input[type=file]").setInputFiles({ name, mimeType: "", buffer });
  await attachFile("notes.txt", Buffer.from("\ufeffé\r\n"));
  await attachFile("archive.zip", Buffer.from([0x50, 0x4b, 0, 0x80]));
  await page.getByText("archive.zip is neither Unicode text nor").waitFor();
  writeFileSync(`${WORKSPACE}/big.log`, Buffer.alloc((await callApi("GET", "/capabilities")).limits.maxBodyBytes, "a"));
  await page.locator("input[type=file]").setInputFiles(`${WORKSPACE}/big.log`);
  await page.getByText(/^big\.log has .* attachments can have/).waitFor();
  await getButton(page, "Dismiss").evaluateAll((all) => all[0]?.click()); // The toast may have expired.
  await attachFile("mistake.txt", Buffer.from("x"));
  await getButton(page, "Remove mistake.txt").click();

  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await getPrompt(page).fill("Look");
  await page.evaluate(() => {
    const canvas = new OffscreenCanvas(4, 4);
    canvas.getContext("2d").fillRect(0, 0, 2, 2);
    return navigator.clipboard.write([new ClipboardItem({ "image/png": canvas.convertToBlob() })]);
  });
  await page.keyboard.press("Control+V");
  await page.getByRole("img", { name: "Preview" }).waitFor();
  await checkBothSizes(page, "attachments");

  const [request] = await Promise.all([page.waitForRequest(/\/prompt$/), getButton(page, "Send").click()]);
  const [text, resource, image] = request.postDataJSON().prompt;
  assert.deepEqual([text.text, resource.resource.text, image.mimeType, atob(image.data).slice(1, 4)], ["Look\n", "é\r\n", "image/png", "PNG"]);
  await waitForTexts(names, []);
  await getButton(page, "Remove from the queue").click();
  await getButton(page, "Restore the prompt").click();
  await getButton(page, "Stop").click();
  await getButton(page, "Send").click();
  await waitForTexts(page.locator(".user .chip"), ["notes.txt", "image.png"]);
});

test("slash commands are completed by keyboard and by pointer", async (t) => {
  const session = await createSession();
  const availableCommands = ["review", "compress", "clear", null, ..."tuvwxyz"].map((name) => ({ name, description: `About ${name}` }));
  await runTurn(session, formatUpdates({ sessionUpdate: "available_commands_update", availableCommands }));
  const page = await openTab(t, { session });
  const options = page.getByRole("listbox").locator("code");
  await page.locator(".user").waitFor();
  await getPrompt(page).fill("/");
  await waitForTexts(options, ["/clear", "/compress", "/help", "/review", ...Array.from("tuvwxyz", (name) => `/${name}`)]);
  await page.keyboard.press("ArrowUp");
  assert.ok(await isInViewport(options.last()));
  await checkBothSizes(page, "completion");
  await page.keyboard.type("c");
  await waitForTexts(options, ["/clear", "/compress"]);
  for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
  assert.equal(await getPrompt(page).inputValue(), "/compress ");

  await getPrompt(page).fill("/r");
  await page.getByRole("option", { name: "/review" }).click();
  assert.deepEqual([await getPrompt(page).inputValue(), await options.count()], ["/review ", 0]);
});

test("/help shows a failure to list the commands, and lists them at the next attempt", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  const respondWith = (status, json) => page.route(/supported-commands$/, (route) => route.fulfill({ status, json, headers: { "X-Qwen-Daemon": "1" } }));
  await respondWith(503, { code: "agent_unavailable", error: "the agent has exited" });
  await sendPromptFromPage(page, "/help");
  await waitForTexts(page.locator(".toast"), ["The agent has exited"]);
  await respondWith(200, { availableCommands: [{ name: "review", description: "Review" }] });
  await getButton(page, "Send").click();
  await page.getByRole("dialog").getByText("/review").waitFor();
});
