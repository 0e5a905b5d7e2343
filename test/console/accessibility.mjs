// Every view on a desktop and a phone, in both themes. With -screenshots DIR it also saves screenshots.

import { mkdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { waitForAgentText, callApi, getButton, getPermissionCard, buildChunk, DESKTOP, checkAccessibility, createSession, openGate, openTab, PHONE, submitPrompt, formatUpdates, waitUntil, WORKSPACE } from "./browser.mjs";

const before = `package cart

// Total returns the price of the cart, in cents.
func (c *Cart) Total() int {
	total := 0
	for _, item := range c.Items {
		total += item.Price
	}
	return total - c.Discount
}
`;
const after = before.replace("item.Price", "item.Price * item.Quantity").replace("total - c.Discount", "max(total-c.Discount, 0)");
const buildToolCall = (toolCallId, kind, title, more) => ({ sessionUpdate: "tool_call", toolCallId, kind, title, status: "completed", ...more });
const request = {
  toolCall: { toolCallId: "test", kind: "execute", title: "Run the tests", rawInput: { command: "go test -race ./cart/..." } },
  options: [
    { optionId: "always", name: "Always allow in project", kind: "allow_always" },
    { optionId: "once", name: "Allow", kind: "allow_once" },
    { optionId: "no", name: "Reject", kind: "reject_once" },
  ],
};
const checkoutScript = formatUpdates(
  buildChunk("Let me look."), // Separates the script's own prompt from the simulated prompt.
  buildChunk("Checkout charges too little for two of the same item. Can you fix it?", "user_message_chunk"),
  buildChunk("The total probably ignores the quantity.", "agent_thought_chunk"),
  buildToolCall("edit", "edit", "Edit cart/total.go"),
  buildChunk("`Total` adds each price **once**, whatever the quantity. A large discount can also make it negative, so I fixed both."),
  { ...buildChunk(""), _meta: { usage: { inputTokens: 18_204, outputTokens: 412 } } },
);
const searchScript = formatUpdates(
  { sessionUpdate: "plan", entries: [["Find the slow query", "completed"], ["Add an index", "in_progress"], ["Measure again", "pending"]].map(([content, status]) => ({ content, status })) },
  buildToolCall("run", "execute", "make migrate", { status: "failed", rawInput: { command: "make migrate" }, rawOutput: "\u001b[31merror:\u001b[0m no database" }),
  buildChunk(`## Findings\n\n| Query | Before | After |\n|---|--:|--:|\n| search | 840 ms | 12 ms |\n\n1. Read [the plan](https://example.com).\n2. Add the index:\n\n`),
  buildChunk("```sql\nCREATE INDEX products_by_name ON products (lower(name)) WHERE deleted_at IS NULL AND published;\n```\n\n> It locks nothing.\n\n- [x] Staging\n- [ ] Production"),
);
const devices = { desktop: DESKTOP, phone: PHONE };

/** Hides the fake agent's scripts, so that they are not in the screenshots. */
const hideScripts = (page) =>
  page.locator(".entries > *", { hasText: /@update|@call|Let me look/ }).evaluateAll((all) => all.forEach((entry) => (entry.hidden = true)));

for (const [name, device] of Object.entries(devices)) {
  test(`sign-in and an empty workspace on a ${name}`, async (t) => {
    const rejected = await openTab(t, { token: "wrong", device });
    await rejected.getByText("rejected").waitFor();
    await checkAccessibility(rejected, "signin");
    const page = await openTab(t, device);
    await getButton(page, "Start a session").waitFor();
    await checkAccessibility(page, "empty");
  });
}

test("sessions and files", async (t) => {
  mkdirSync(`${WORKSPACE}/cart`);
  for (const path of ["cart/total.go", "go.mod", "README.md"]) writeFileSync(`${WORKSPACE}/${path}`, before);
  await callApi("DELETE", `/session/${await createSession("Upgrade to Go 1.26")}`);
  await createSession("Write the release notes");
  const search = await createSession("Speed up product search");
  const checkout = await createSession("Fix the checkout total");
  await submitPrompt(checkout, `${checkoutScript}\n@wait ${WORKSPACE}/.git/edited`);
  await waitUntil(async () => JSON.stringify(await callApi("POST", `/session/${checkout}/load`, {})).includes('"sessionUpdate":"tool_call"'));
  writeFileSync(`${WORKSPACE}/cart/total.go`, after);
  openGate(".git/edited");
  await waitUntil(async () => (await callApi("GET", "/workspace/turns")).turns.length > 0);
  await submitPrompt(search, `${searchScript}\n@wait`);
  await submitPrompt(checkout, `@call session/request_permission ${JSON.stringify(request)}`);

  for (const [name, device] of Object.entries(devices)) {
    await t.test(`on a ${name}`, async (sub) => {
      const page = await openTab(sub, { session: checkout, device });
      await waitForAgentText(page, "whatever the quantity");
      await hideScripts(page);
      await page.locator(".file-change").evaluate((file) => (file.open = true));
      await page.locator("ins").first().waitFor();
      await getPermissionCard(page).locator(".primary:enabled").waitFor();
      await checkAccessibility(page, "session");

      const navigateTo = async (link) => {
        if (device === PHONE) await getButton(page, "Menu").click();
        if (device === PHONE && link === "Files") await checkAccessibility(page, "menu");
        await page.getByRole("link", { name: link }).click();
      };
      await navigateTo("Speed up");
      await waitForAgentText(page, "Production");
      await hideScripts(page);
      await checkAccessibility(page, "markdown");
      await getButton(page, "Rename session").click();
      await checkAccessibility(page, "rename");
      await page.keyboard.press("Escape");

      await navigateTo("Files");
      await page.getByRole("link", { name: "go.mod" }).waitFor();
      await checkAccessibility(page, "directory");
      for (const link of ["cart", "total.go"]) await page.getByRole("link", { name: link, exact: true }).click();
      await page.getByText("package cart").waitFor();
      await checkAccessibility(page, "file");
    });
  }
});
