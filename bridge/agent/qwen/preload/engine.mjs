import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

// V8 rejects cached code that was compiled under other flags, which includes
// all of Node.js's built-in modules. So each flag is set as late as possible.

/** Defines `gc`, which Qwen Code calls under memory pressure, as --expose-gc would. */
export function exposeGarbageCollector() {
  globalThis.gc ??= /** @type {any} */ (
    () => {
      setFlagsFromString("--expose-gc");
      const collectGarbage = runInNewContext("gc");
      setFlagsFromString("--no-expose-gc");
      collectGarbage();
    }
  );
}

/**
 * On Node.js 24, V8's optimizing compiler needs 1.6 GiB for the WebAssembly
 * parser of shell commands. This disables that compiler before the parser is loaded.
 */
export function disableWasmOptimizer() {
  const instantiate = WebAssembly.instantiate;
  WebAssembly.instantiate = (/** @type {unknown[]} */ ...args) => {
    // The two flags equal --liftoff-only, whose implications apply only at start-up.
    setFlagsFromString("--no-wasm-tier-up --no-wasm-dynamic-tiering");
    return Reflect.apply(instantiate, WebAssembly, args);
  };
}
