// qwend loads this module into Qwen Code's process before the entry point, and
// appends a call of `preload`. The other modules each change one behaviour for
// which Qwen Code has no setting.
import { realpathSync } from "node:fs";
import { basename } from "node:path";
import { createClassInterceptor } from "./classes.mjs";
import { superviseCommands } from "./commands.mjs";
import { disableWasmOptimizer, exposeGarbageCollector } from "./engine.mjs";
import { reportMcpFailures } from "./mcp.mjs";
import { routeModelThroughProxy } from "./model.mjs";
import { applyTrustModel, isolateRepository } from "./trust.mjs";

/**
 * @typedef {object} Options
 * @property {string} workspace The absolute path of the repository.
 * @property {string} stateDir The directory of the launcher's files.
 * @property {boolean} trustRepository
 * @property {string} [approvalMode] The mode in which a session starts.
 * @property {import("./model.mjs").Endpoint} [model]
 * @property {string} [nodeOptions] The owner's NODE_OPTIONS, if that variable loads this module.
 */

/** @param {Options} options */
export function preload(options) {
  // A launcher such as npx also loads this module, and must stay outside the repository.
  if (!["cli.js", "cli-entry.js"].includes(basename(realpathSync(process.argv[1] ?? ".")))) return;
  process.chdir(options.workspace);
  // Qwen Code disables its fast module resolver, which saves 0.35 s at each start, if it sees --import.
  process.execArgv = process.execArgv.filter((arg) => !arg.includes("QWEND_PRELOAD"));

  exposeGarbageCollector();
  disableWasmOptimizer();

  const interceptClass = createClassInterceptor();
  // A wrapper that starts the agent as a child never defines Config, so it keeps the variables.
  interceptClass("isTrustedFolder", (config) => {
    delete process.env.QWEND_PRELOAD;
    if (options.nodeOptions !== undefined) process.env.NODE_OPTIONS = options.nodeOptions;
    applyTrustModel(config, options);
  });
  if (!options.trustRepository) isolateRepository(interceptClass, options.stateDir);
  superviseCommands();
  reportMcpFailures(interceptClass);
  if (options.model) routeModelThroughProxy(interceptClass, options.model);
}
