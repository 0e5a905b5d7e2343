// The file browser.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { checkAccessibility, checkBothSizes, createSession, downloadFile, getButton, isInViewport, openTab, PHONE, waitForFocus, waitUntil, WORKSPACE } from "./browser.mjs";

const writeFile = (path, content) => writeFileSync(`${WORKSPACE}/${path}`, content);
const openPath = (t, path, device) => openTab(t, { route: `#/files?at=${path}`, device });
const buildRows = (first, last, ending = "\n") => Array.from({ length: last - first + 1 }, (_, i) => `row ${first + i}${ending}`).join("");
const getLine = (page, number) => page.locator(`[data-line="${number}"]`);

test("a file is paged after it has grown or been rewritten", async (t) => {
  mkdirSync(`${WORKSPACE}/a b#?`);
  writeFile("a b#?/long.txt", `\ufeff${buildRows(1, 2500, "\r\n")}`);
  const page = await openTab(t, { session: await createSession() });
  for (const name of ["Files", "a b#?", "long.txt"]) await page.getByRole("link", { name, exact: true }).click();
  await getLine(page, 2000).waitFor({ state: "attached" });
  await page.route(/\/stat\?/, () => {}); // The page does not notice the changes by itself.
  appendFileSync(`${WORKSPACE}/a b#?/long.txt`, buildRows(2501, 4100));
  await getButton(page, "Show more").click();
  for (const number of [4000, 2001, 2000, 1]) assert.equal(await getLine(page, number).textContent(), `row ${number}\n`);
  writeFile("a b#?/long.txt", buildRows(2, 4100));
  await getButton(page, "Show more").click();
  for (const number of [4099, 1]) assert.equal(await getLine(page, number).textContent(), `row ${number + 1}\n`);
});

test("a directory and a file follow changes, and an error keeps the case of a name", async (t) => {
  mkdirSync(`${WORKSPACE}/live`);
  const page = await openPath(t, "live");
  await page.getByText("This directory is empty").waitFor();
  writeFile("live/big.log", "before\n");
  await page.getByRole("link", { name: "big.log" }).click();
  await page.getByText("before").waitFor();
  writeFile("live/big.log", "after\n");
  await page.getByText("after").waitFor();
  rmSync(`${WORKSPACE}/live/big.log`);
  assert.equal(await page.getByText("does not exist").textContent(), "live/big.log does not exist");
});

test("the end of a long log is shown, followed and extended", async (t) => {
  writeFile("server.log", buildRows(1, 600_000));
  const page = await openPath(t, "server.log");
  await page.getByText("6.2 MiB").waitFor();
  await getButton(page, "Show the end").click();
  await waitUntil(() => isInViewport(page.locator(".lines > :text-is('row 600000')")));
  appendFileSync(`${WORKSPACE}/server.log`, "appended\n");
  await waitUntil(() => isInViewport(page.locator(".lines > :text-is('appended')")));
  const getFirstRow = async () => Number(/^row (\d+)\n/.exec(await page.locator(".code").textContent())[1]);
  const firstRow = await getFirstRow();
  await getButton(page, "Show earlier lines").click();
  await waitUntil(async () => (await getFirstRow()) < firstRow);
  assert.equal(await page.locator(".code").textContent(), `${buildRows(await getFirstRow(), 600_000)}appended\n`);
});

test("a file in another encoding is shown once that is selected", async (t) => {
  writeFile("legacy.txt", Buffer.from("d6d0cec40a", "hex"));
  const page = await openPath(t, "legacy.txt", PHONE);
  await page.getByText("This file is not text").waitFor();
  await checkAccessibility(page, "binary");
  await page.getByLabel("Encoding").selectOption("GB18030");
  await page.getByText("中文").waitFor();
});

test("an image is shown, and any file downloads exactly", async (t) => {
  const data = randomBytes(1_300_000);
  writeFile("data.bin", data);
  const page = await openPath(t, "data.bin");
  const download = await downloadFile(page, "Download");
  assert.ok(download.name === "data.bin" && data.equals(download.content));

  writeFile("picture.PNG", await page.screenshot({ clip: { x: 0, y: 0, width: 300, height: 200 } }));
  await page.evaluate(() => (location.hash = "#/files?at=picture.PNG"));
  await page.getByRole("img", { name: "picture.PNG" }).waitFor();
  await page.getByText("300 × 200").waitFor();
  await checkBothSizes(page, "image");
});

test("SVG and HTML are shown as text, and never get a URL that a browser renders", async (t) => {
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="alert(1)"/>`;
  const page = await openPath(t, "");
  await page.evaluate(() => {
    const { createObjectURL } = URL;
    window.blobTypes = [];
    URL.createObjectURL = (blob) => window.blobTypes.push(blob.type) && createObjectURL(blob);
  });
  for (const [name, expectedText] of [["a.svg", svg], ["a.html", svg], ["svg.png", "This image cannot be shown"]]) {
    writeFile(name, svg);
    await page.evaluate((path) => (location.hash = `#/files?at=${path}`), name);
    await page.getByRole("link", { name, exact: true }).waitFor();
    await page.getByText(expectedText).waitFor();
    assert.equal(String((await downloadFile(page, "Download")).content), svg);
  }
  assert.deepEqual(await page.evaluate(() => window.blobTypes), Array(3).fill("application/octet-stream"));
});

test("a directory lists entries past the first 2,000", async (t) => {
  mkdirSync(`${WORKSPACE}/many`);
  for (let i = 1000; i < 3005; i++) writeFile(`many/${i}`, "");
  const page = await openPath(t, "many");
  await page.locator("button", { hasText: "Show more" }).press("Enter");
  await waitForFocus(page.locator(".directory a", { hasText: "3000" }));
  assert.equal(await page.locator(".directory a").count(), 2005);
});
