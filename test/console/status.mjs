// Failures and the status page, with the real agent. It has two models, a healthy and a broken MCP server,
// and a short permission timeout.

import assert from "node:assert/strict";
import { test } from "node:test";
import { checkBothSizes, createSession, openTab, sendPromptFromPage, waitForTexts, waitForTurnEnd } from "./browser.mjs";

const getSection = (page, name) => page.locator("section", { has: page.getByRole("heading", { name }) });
const getRow = (page, section, name) => getSection(page, section).locator("dl > div", { has: page.getByRole("term").getByText(name, { exact: true }) }).locator("dd");

test("before any session, no server has failed", async (t) => {
  const page = await openTab(t, { route: "#/status" });
  await waitForTexts(getRow(page, "MCP servers", "healthy"), ["The server starts with the next session", "Not started"]);
  await waitForTexts(getRow(page, "Preflight", "Credentials"), ["The agent has a credential for the model.", "OK"]);
  await getSection(page, "Skills").getByRole("term").first().waitFor();
  assert.equal(await page.locator('[data-status="error"]').count(), 0);
});

test("a broken server and a timeout are reported, and the status has the session's model", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  const failure = `MCP server "broken" is unavailable: its command /nonexistent was not found`;
  await sendPromptFromPage(page, "@shell touch expired.txt");
  await page.locator(".tool").getByText("Nobody answered in time").click();
  await waitForTurnEnd(page);
  await waitForTexts(page.locator(".warning"), [failure, "Nobody answered in time, so the agent's request has expired."]);
  await waitForTexts(page.locator(".tool .body > *"), ["touch expired.txt"]);
  await checkBothSizes(page, "timeout");

  await Promise.all([page.waitForResponse(/\/model$/), page.getByLabel("Model").selectOption({ label: "second" })]);
  await page.getByRole("link", { name: "Status" }).click();
  await getRow(page, "Model", "Last viewed session").getByText(/^second/).waitFor();
  await getRow(page, "Model", "New sessions").getByText(/^demo/).waitFor();
  await waitForTexts(getRow(page, "Preflight", "MCP servers"), [failure, "Error"]);
  await waitForTexts(getRow(page, "MCP servers", "broken"), ["its command /nonexistent was not found", "Error"]);
  await waitForTexts(getRow(page, "MCP servers", "healthy"), ["stdio · connected", "OK"]);
  await checkBothSizes(page, "status");
});
