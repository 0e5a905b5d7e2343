// Measures the time to open a session of 50,000 events and a short session, and the page's long
// tasks during a burst. It also reports the CPU time of the page's thread, which depends far less
// on the machine's load.

import { test } from "node:test";
import { waitForAgentText, callApi, createLongSession, createSession, openTab, sendPromptFromPage, runTurn } from "./browser.mjs";

const RUNS = 3;
const getMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Returns a function that gives the processor time of the page's thread since it last loaded, in milliseconds. */
async function startCPUMeter(page) {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  return async () => 1000 * (await devtools.send("Performance.getMetrics")).metrics.find(({ name }) => name === "TaskDuration").value;
}

/** Runs in the page, and resolves to the time since it began to load once the last answer is rendered. */
function waitForLastAnswer() {
  return new Promise(function pollAnswer(resolve) {
    const done = document.querySelector(".agent:last-child .rendered:last-child")?.textContent.includes("The end.");
    requestAnimationFrame(() => (done ? resolve(performance.now()) : pollAnswer(resolve)));
  });
}

async function reloadOnce(t, session) {
  const page = await openTab(t, { session });
  await waitForAgentText(page, "The end.");
  await page.addInitScript(`window.opened = (${waitForLastAnswer})()`);
  const readProcessorTime = await startCPUMeter(page);
  await page.reload();
  const result = { elapsed: await page.evaluate(() => window.opened), processor: await readProcessorTime() };
  await page.close();
  return result;
}

test("time to open a session", async (t) => {
  const [short, open, closed] = [await createSession(), await createLongSession(), await createLongSession()];
  await runTurn(short, "@say The end.");
  await callApi("DELETE", `/session/${closed}`);
  const cases = [
    { name: "one turn", session: short, runs: [] },
    { name: "50,000 events, open", session: open, runs: [] },
    { name: "50,000 events, closed", session: closed, runs: [] },
  ];
  for (let run = 0; run < RUNS; run++) {
    for (const { session, runs } of cases) runs.push(await reloadOnce(t, session));
  }
  const formatMetric = (runs, key) => {
    const [ms, base] = [runs, cases[0].runs].map((all) => getMedian(all.map((run) => run[key])));
    return `${key} ${ms.toFixed(0)} ms (${(ms / base).toFixed(1)}x)`;
  };
  for (const { name, runs } of cases) t.diagnostic(`${name}: ${formatMetric(runs, "elapsed")}, ${formatMetric(runs, "processor")}`);
});

test("stalls while one message of 50,000 chunks streams in", async (t) => {
  const page = await openTab(t, { session: await createSession() });
  await page.getByLabel("Model").waitFor();
  await page.evaluate(() => {
    window.stalls = [];
    new PerformanceObserver((list) => window.stalls.push(...list.getEntries().map(({ duration }) => duration))).observe({ type: "longtask" });
  });
  const readProcessorTime = await startCPUMeter(page);
  await sendPromptFromPage(page, `${"@chunks 500\n@sleep 50ms\n".repeat(100)}@say The end.`);
  await page.evaluate(waitForLastAnswer);
  const stalls = await page.evaluate(() => window.stalls);
  const processor = (await readProcessorTime()).toFixed(0);
  t.diagnostic(`processor ${processor} ms; ${stalls.length} tasks over 50 ms, the longest ${Math.max(0, ...stalls).toFixed(0)} ms`);
});
