// Helpers that the scripts share: the browser, the daemon's API and fault injection.
// harness_test.go sets the environment variables.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import axe from "axe-core";
import { chromium } from "playwright-core";

export const { TOKEN, WORKSPACE, DAEMON_URL, PROXY_URL, ACTIVATOR_URL } = process.env;
const { CHROMIUM, CONTROL_URL, SCREENSHOTS } = process.env;

const TIMEOUT_MS = Number(process.env.BROWSER_TIMEOUT_MS ?? 60_000);
export const DESKTOP = { viewport: { width: 1200, height: 900 } };
export const PHONE = { viewport: { width: 390, height: 780 }, isMobile: true, hasTouch: true };

const browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu"] });
after(() => browser.close());

// A browser context costs far more than a tab, so each device has one context, which a blank tab
// keeps open.
const windows = new Map();

export async function openBlankTab(t, device = DESKTOP) {
  if (!windows.has(device)) {
    const context = await browser.newContext({ reducedMotion: "reduce", ...device });
    context.setDefaultTimeout(TIMEOUT_MS);
    await context.newPage();
    windows.set(device, context);
  }
  const page = await windows.get(device).newPage();
  const failedRequests = [];
  page.on("requestfailed", (request) => failedRequests.push(`${request.failure().errorText} ${request.url()}`));
  t.after(async () => {
    if (t.error) {
      t.diagnostic(`The last failed requests: ${failedRequests.slice(-5).join(", ")}`);
      t.diagnostic(await page.locator("body").ariaSnapshot().then((text) => text.slice(-3000), String));
    }
    await page.close();
  });
  return page;
}

/** Opens the console. The test fails if the page throws, breaks its policy or calls another origin. */
export async function openTab(t, { base = DAEMON_URL, token = TOKEN, session, route = session && `#/session?at=${session}`, device } = {}) {
  const page = await openBlankTab(t, device);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("dialog", (dialog) => problems.push(`a script opened a dialog: ${dialog.message()}`));
  page.on("console", (message) => /Content.Security.Policy|Trusted/.test(message.text()) && problems.push(message.text()));
  page.on("request", (request) => {
    const { origin, pathname, search } = new URL(request.url());
    if (origin !== base || (pathname + search).includes(TOKEN)) problems.push(`the page requested ${request.url()}`);
  });
  t.after(() => assert.deepEqual(problems, []));
  // With the token in storage, a link to a route needs no second step.
  if (route) await page.addInitScript((value) => sessionStorage.setItem("qwen-token:/", value), token);
  await page.goto(`${base}/${route ?? (token && `#token=${token}`)}`);
  return page;
}

export async function callApi(method, path, body) {
  const headers = { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" };
  const response = await fetch(DAEMON_URL + path, { method, headers, body: JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
  return text && JSON.parse(text);
}

/** Starts a session as another client would. */
export async function createSession(displayName) {
  const { sessionId } = await callApi("POST", "/session", { sessionScope: "thread" });
  if (displayName) await callApi("PATCH", `/session/${sessionId}/metadata`, { displayName });
  return sessionId;
}

export const submitPrompt = (session, text) => callApi("POST", `/session/${session}/prompt`, { prompt: [{ type: "text", text }] });

export async function runTurn(session, text) {
  await submitPrompt(session, text);
  await waitUntil(async () => !(await callApi("GET", `/session/${session}/status`)).hasActivePrompt);
}

export async function waitUntil(condition) {
  const deadline = Date.now() + TIMEOUT_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `timed out waiting until ${condition}`);
    await sleep(20);
  }
}

/** Waits until the elements of locator have exactly the texts in expected. */
export async function waitForTexts(locator, expected) {
  let actual;
  await waitUntil(async () => isDeepStrictEqual((actual = await locator.allTextContents()), expected)).catch(() => assert.deepEqual(actual, expected));
}

export const waitForFocus = (locator) => locator.and(locator.page().locator(":focus")).waitFor();

export function isInViewport(locator) {
  return locator.evaluate((element) => {
    const { left, top, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(left + 5, top + height / 2));
  });
}

export async function readClipboard(page) {
  await page.locator("[aria-busy]").waitFor({ state: "detached" });
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  return page.evaluate(() => navigator.clipboard.readText());
}

export async function downloadFile(page, buttonName) {
  const [download] = await Promise.all([page.waitForEvent("download"), getButton(page, buttonName).click()]);
  return { name: download.suggestedFilename(), content: readFileSync(await download.path()) };
}

/** Ends the fake agent's `@wait WORKSPACE/name`. */
export const openGate = (name) => writeFileSync(`${WORKSPACE}/${name}`, "");

export const injectFault = (name) => fetch(`${CONTROL_URL}/${name}`, { method: "POST" });

export const getButton = (scope, name) => scope.getByRole("button", { name, exact: true });
export const getPermissionCard = (page) => page.getByRole("group", { name: "Permission request" });
export const waitForAgentText = (page, text) => page.locator(".agent .rendered", { hasText: text }).last().waitFor();
export const waitForConnectionState = (page, state) => page.getByRole("status", { name: "Connection" }).getByText(state, { exact: true }).waitFor();
export const waitForTurnEnd = (page) => getButton(page, "Stop").waitFor({ state: "hidden" });

export async function sendPromptFromPage(page, text) {
  await page.locator("textarea:read-write").fill(text);
  await getButton(page, "Send").click();
}

/** Returns the fake agent's directives for a list of updates. */
export const formatUpdates = (...list) => list.map((update) => `@update ${JSON.stringify(update)}`).join("\n");
export const buildChunk = (text, kind = "agent_message_chunk") => ({ sessionUpdate: kind, content: { type: "text", text } });

/** Fills a session with 50,000 events: 500 rounds of a tool call and an answer in 98 chunks. */
export async function createLongSession() {
  const session = await createSession("Long");
  for (let turn = 0; turn < 50; turn++) {
    const rounds = Array.from({ length: 10 }, (_, i) => {
      const toolCall = { toolCallId: `call-${i}`, title: `Step ${turn * 10 + i}`, kind: "read" };
      return `${formatUpdates({ sessionUpdate: "tool_call", ...toolCall }, { sessionUpdate: "tool_call_update", ...toolCall, status: "completed" })}\n@chunks 98`;
    });
    await runTurn(session, rounds.join("\n"));
  }
  await runTurn(session, "@say The end.");
  return session;
}

/** Checks the view with axe-core and for horizontal overflow, and saves a screenshot if SCREENSHOTS is set. */
export async function checkAccessibility(page, name) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/${name}-${page.viewportSize().width}-${colorScheme}.png` });
    // Only colours differ between the themes.
    const options = { preload: false, ...(colorScheme === "dark" && { runOnly: ["color-contrast"] }) };
    const { violations } = await page.evaluate((given) => window.axe.run(given), options);
    const found = violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
    assert.deepEqual(found, [], `${name} in ${colorScheme}`);
  }
  const wide = await page.locator("html, .transcript, .page").evaluateAll((all) => all.filter((box) => box.scrollWidth > box.clientWidth).length);
  assert.equal(wide, 0, `${name} scrolls sideways`);
}

/** Runs checkAccessibility at the size of a phone and of a desktop. */
export async function checkBothSizes(page, name) {
  for (const { viewport } of [PHONE, DESKTOP]) {
    await page.setViewportSize(viewport);
    await checkAccessibility(page, name);
  }
}
