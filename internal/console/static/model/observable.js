/**
 * A value that notifies its listeners when it changes.
 * @template T
 */
export class Observable {
  #changes = new EventTarget();
  #value;

  /** @param {T} value */
  constructor(value) {
    this.#value = value;
  }

  get value() {
    return this.#value;
  }

  set value(next) {
    if (next === this.#value) return;
    this.#value = next;
    this.#changes.dispatchEvent(new Event("change"));
  }

  /**
   * Calls listener immediately, and after each change until signal aborts.
   * @param {(value: T) => void} listener
   * @param {AbortSignal} [signal]
   */
  subscribe(listener, signal) {
    this.#changes.addEventListener("change", () => listener(this.#value), { signal });
    listener(this.#value);
  }
}
