// Helpers that the client scripts share: settings, and the recording of steps.
//
// A script prints one JSON line for each step: its name, the client's result, and the check's
// failure, if any.
import { setTimeout as sleep } from 'node:timers/promises';

export const { SERVER_URL: url = '', SERVER_TOKEN: token = '', WORKSPACE: workspace = '', AGENT_HOME: home = '' } = process.env;
export const transport = process.argv[2];
const timeoutMs = Number(process.env.TIMEOUT_MS);

/** @param {string} text */
export const buildPrompt = (text) => ({ prompt: [{ type: /** @type {const} */ ('text'), text }] });

/**
 * Runs and records a step, and returns its result.
 * @template T
 * @param {string} name
 * @param {() => Promise<T>} action
 * @param {(result: any) => unknown} [check]
 * @returns {Promise<T>}
 */
export async function runStep(name, action, check) {
  /** @type {any} */
  let result;
  let failure;
  try {
    const timeout = sleep(timeoutMs, undefined, { ref: false }).then(() => Promise.reject(new Error('timed out')));
    result = await Promise.race([action(), timeout]);
    await check?.(result);
  } catch (error) {
    failure = String(error);
  }
  const outcome = flattenValue(JSON.parse(JSON.stringify(result ?? null)));
  console.log(JSON.stringify({ name, failure, outcome }));
  return result;
}

/**
 * Polls find, and resolves to its first truthy result.
 * @template T
 * @param {() => T | Promise<T>} find
 */
export async function waitUntil(find) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(10)) {
    const found = await find();
    if (found) return found;
  }
  throw new Error(`timed out waiting until ${find}`);
}

/**
 * Returns the leaves of value by path, with run-specific values normalized. Array items are keyed by name
 * where possible, so that their order is ignored.
 * @param {any} value
 * @param {Record<string, string>} leaves
 */
function flattenValue(value, path = '', leaves = {}) {
  if (path.endsWith('.usageHistory.minutes')) return leaves; // Its buckets depend on the wall clock.
  if (typeof value !== 'object' || value === null) {
    const varies = /(\.at|Throughput\w*|Ms|At|now|[tT]ime|[cC]ursor|[eE]poch|ventId|lientId|FlowId|channelKey|UrlDigest)$/.test(path) && value !== null;
    const text = JSON.stringify(value).replaceAll(workspace, '$WORKSPACE').replaceAll(home, '$HOME');
    leaves[path] = varies ? typeof value : text.replace(/[0-9a-f]{8}-[0-9a-f-]{27}/g, '$UUID').replace(/127\.0\.0\.1:\d+/g, '$HOST');
    return leaves;
  }
  for (const [key, item] of Object.entries(value)) {
    const label = Array.isArray(value) && (typeof item === 'string' ? item : (item?.name ?? item?.id ?? item?.modelId ?? item?.authType ?? item?.kind));
    flattenValue(item, `${path}.${typeof label === 'string' ? label : key}`, leaves);
  }
  return leaves;
}

/** Exits after stdout is flushed, even if streams are still open. */
export async function flushAndExit() {
  await new Promise((written) => process.stdout.write('', written));
  process.exit(0);
}
