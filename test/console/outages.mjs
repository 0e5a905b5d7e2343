// The console during connection failures, and while the workspace sleeps.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ACTIVATOR_URL, waitForAgentText, getButton, waitForConnectionState, injectFault, checkBothSizes, createSession, openTab, sendPromptFromPage, PROXY_URL, runTurn, submitPrompt, waitForTurnEnd,
  DAEMON_URL, openBlankTab, TOKEN,
} from "./browser.mjs";

test("a page whose module fails to load advises a reload, after a delay", async (t) => {
  const page = await openBlankTab(t);
  await page.route(/\/ui\/dom\.js$/, (route) => route.fulfill({ status: 502 }), { times: 1 });
  await page.goto(`${DAEMON_URL}/#token=${TOKEN}`);
  await page.getByText("reload the page").waitFor();
  // A copy of the notice restarts the delay.
  assert.equal(await page.getByRole("main").evaluate((notice) => getComputedStyle(document.body.appendChild(notice.cloneNode())).visibility), "hidden");
  await page.reload();
  await waitForConnectionState(page, "Connected");
});

test("a stalled stream is replaced", async (t) => {
  const session = await createSession();
  const page = await openTab(t, { session, base: PROXY_URL });
  await sendPromptFromPage(page, "before");
  await waitForAgentText(page, "echo: before");
  await injectFault("freeze");
  await runTurn(session, "after");
  await page.locator(".agent", { hasText: "echo: after" }).waitFor();
});

test("a prompt whose response is lost is sent again and runs once", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  await page.route(/\/prompt$/, (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await sendPromptFromPage(page, "once");
  await sendPromptFromPage(page, "@status");
  await waitForAgentText(page, "turns=1");
});

test("the page recovers from a daemon that is killed during a turn", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  await sendPromptFromPage(page, "@say started\n@wait");
  await waitForAgentText(page, "started");
  await injectFault("kill");
  await page.locator(".banner", { hasText: "may still be running" }).waitFor();
  await injectFault("start");
  await page.locator(".error").waitFor();
  await waitForTurnEnd(page);
  await sendPromptFromPage(page, "again");
  await waitForAgentText(page, "echo: again");
});

test("a proxy's own 404 is not mistaken for the daemon's", async (t) => {
  t.after(() => injectFault("phase/running"));
  const page = await openTab(t, { session: await createSession(), base: ACTIVATOR_URL });
  await page.getByLabel("Model").waitFor();
  await injectFault("phase/absent");
  await sendPromptFromPage(page, "patient");
  await page.locator(".banner", { hasText: "A proxy in front of the workspace answered 404." }).waitFor();
  await injectFault("phase/running");
  await waitForAgentText(page, "echo: patient");
});

test("an open tab is passive, shows the workspace asleep, and a prompt wakes it", async (t) => {
  t.after(() => injectFault("phase/running"));
  const session = await createSession("Sleepy");
  const page = await openTab(t, { session, base: ACTIVATOR_URL });
  await page.getByLabel("Model").waitFor();
  const active = [];
  page.on("request", (request) => request.headers()["x-qwen-presence"] === "passive" || active.push(request.url()));
  await submitPrompt(session, "from elsewhere");
  await waitForAgentText(page, "echo: from elsewhere");

  await injectFault("phase/asleep");
  await waitForConnectionState(page, "Asleep");
  await page.waitForRequest(/\/events/);
  assert.deepEqual(active.filter((url) => !url.includes("/console/")), []);
  await checkBothSizes(page, "asleep");

  await sendPromptFromPage(page, "good morning");
  await waitForConnectionState(page, "Waking");
  await injectFault("phase/running");
  await waitForAgentText(page, "echo: good morning");
  await waitForConnectionState(page, "Connected");
});

test("opening the page wakes a sleeping workspace", async (t) => {
  await injectFault("phase/asleep");
  const page = await openTab(t, { base: ACTIVATOR_URL });
  await waitForConnectionState(page, "Waking");
  await checkBothSizes(page, "waking");
  await injectFault("phase/running");
  await getButton(page, "Send").waitFor();
});

test("a suspended workspace is reported, and the page opens when it resumes", async (t) => {
  await injectFault("phase/suspended");
  const page = await openTab(t, { base: ACTIVATOR_URL });
  await waitForConnectionState(page, "Suspended");
  await getButton(page, "Try again").waitFor();
  await injectFault("phase/running");
  await getButton(page, "Send").waitFor();
});
