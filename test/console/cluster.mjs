// The console in front of the real activator and Ingress. test/e2e/console_test.go runs this script.
// Each step continues from the previous one, so the first failure ends the test.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { getButton, openBlankTab, openTab, sendPromptFromPage, waitForAgentText, waitForConnectionState, waitUntil } from "./browser.mjs";

const { NAMESPACE, WORKSPACE_NAME: name, SESSION: session, TOKEN_SECRET } = process.env;

const runKubectl = async (...args) => (await promisify(execFile)("kubectl", [...args, "-n", NAMESPACE])).stdout.trim();
const patchSpec = (spec) => runKubectl("patch", "qws", name, "--type=merge", "-p", JSON.stringify({ spec }));

test("the console on a cluster", async (t) => {
  const page = await openTab(t, { session });

  // An open tab lets the workspace sleep, and a prompt wakes it.
  await page.getByLabel("Model").waitFor();
  // Only this step has a short idle timeout, which could otherwise expire while a page loads.
  await patchSpec({ sleepAfter: "3s" });
  await waitForConnectionState(page, "Asleep");
  await runKubectl("wait", "--for=delete", `pod/${name}`, "--timeout=2m");
  await patchSpec({ sleepAfter: "1h" });
  await Promise.all([waitForConnectionState(page, "Waking"), sendPromptFromPage(page, "good morning")]);
  await waitForAgentText(page, "echo: good morning");

  // A shared link is read-only, and ends when it is revoked.
  const link = await runKubectl("qwen", "share", name, "--with", "dana");
  const guest = await openBlankTab(t);
  await guest.goto(link);
  await waitForAgentText(guest, "echo: good morning");
  await guest.getByText("You have read-only access.").waitFor();
  await guest.getByText(/^dana \(shared by .*\) · viewer$/).waitFor();
  assert.deepEqual([await getButton(guest, "Send").count(), await getButton(guest, "New session").count()], [0, 0]);
  await runKubectl("qwen", "share", name, "--revoke", "dana");
  await guest.getByText("The workspace rejected this token.").waitFor();

  // A suspended workspace is reported, and the activator serves the page.
  await patchSpec({ suspended: true });
  await waitForConnectionState(page, "Suspended");
  await page.reload();
  await page.locator(".banner", { hasText: /suspended/ }).waitFor();

  // A rotated token signs the tab out, and the new token opens the session.
  await runKubectl("delete", "secret", TOKEN_SECRET);
  await patchSpec({ suspended: false });
  await page.getByText("The workspace rejected this token.").waitFor();
  let token;
  await waitUntil(async () => (token = await runKubectl("qwen", "token", name).catch(() => "")));
  await page.getByLabel("Access token").fill(token);
  await getButton(page, "Sign in").click();
  await waitForAgentText(page, "echo: good morning");
});
