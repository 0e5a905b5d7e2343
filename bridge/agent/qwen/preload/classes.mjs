import module from "node:module";

/**
 * Calls `onDefined` with the prototype of each class that has a method named
 * `methodName`, when the class is defined. If no module has such a class,
 * `onDefined` is not called and Qwen Code keeps its own behaviour. Returns false
 * if Node.js is older than 22.15, which has no load hook.
 * @typedef {(methodName: string, onDefined: (prototype: any) => void) => boolean} InterceptClass
 */

/**
 * Qwen Code's bundle minifies the names of classes and exports, but not those
 * of methods. The load hook therefore inserts a static block before the method.
 * @returns {InterceptClass}
 */
export function createClassInterceptor() {
  const key = "qwend.classCallbacks";
  /** @type {Map<string, (prototype: any) => void>} */
  const callbacks = new Map();
  Reflect.set(globalThis, Symbol.for(key), callbacks);

  const hooks = module.registerHooks?.({
    load(url, context, loadNext) {
      const loaded = loadNext(url, context);
      if (loaded.format !== "module" || !loaded.source) return loaded;
      let source = /** @type {Buffer | string} */ (loaded.source);
      for (const name of callbacks.keys()) {
        if (!source.includes(`${name}(`)) continue;
        // A class member follows another member or a block comment.
        const definition = new RegExp(String.raw`([};/]\s*)((?:async )?${name}\([^()]*\) ?\{)`, "g");
        source = source.toString().replace(definition, `$1static{globalThis[Symbol.for("${key}")].get("${name}")(this.prototype)}$2`);
      }
      return { ...loaded, source };
    },
  });
  return (methodName, onDefined) => {
    callbacks.set(methodName, onDefined);
    return hooks !== undefined;
  };
}
