// The daemon's notices. The workspace's volume is full, so each turn logs one.

import assert from "node:assert/strict";
import { test } from "node:test";
import { callApi, checkBothSizes, createSession, openTab, sendPromptFromPage, waitForAgentText } from "./browser.mjs";

test("a notice stays in the transcript after its turn, a reload and a close", async (t) => {
  const session = await createSession();
  const page = await openTab(t, { session });
  async function assertTranscript() {
    await waitForAgentText(page, "echo: second");
    const kinds = await page.locator(".entries > *").evaluateAll((all) => all.map((entry) => entry.className));
    assert.deepEqual(kinds, ["user", "warning", "agent", "user", "warning", "agent"]);
    assert.match(await page.locator(".warning").first().textContent(), /the volume is full: .* has no free space/);
  }

  await sendPromptFromPage(page, "first");
  await waitForAgentText(page, "echo: first");
  await sendPromptFromPage(page, "second");
  await assertTranscript();
  await checkBothSizes(page, "notice");

  await page.reload();
  await assertTranscript();
  await callApi("DELETE", `/session/${session}`);
  await page.reload();
  await assertTranscript();
});
