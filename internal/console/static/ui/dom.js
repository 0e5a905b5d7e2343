// Builds elements. A string given here only ever becomes text or an attribute's value.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} attributes
 *   A function listens to the event that its key names.
 * @param {...(Child | Child[])} children
 */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @param {Element} element
 * @param {...(Child | Child[])} children
 */
export function setChildren(element, ...children) {
  element.replaceChildren(...createElement("div", {}, ...children).childNodes);
}

/**
 * Sets the children of parent without moving those that are already in position, so that they keep the
 * focus.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function syncChildren(parent, children) {
  const desired = new Set(children);
  for (const child of Array.from(parent.children)) if (!desired.has(child)) child.remove();
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

/**
 * Returns a function that renders a list into parent, and calls buildElement only for a new key.
 * @template T
 * @param {Element} parent
 * @param {(item: T) => unknown} getKey
 * @param {(item: T) => Element} buildElement
 */
export function createKeyedList(parent, getKey, buildElement) {
  /** @type {Map<unknown, Element>} */
  let elementsByKey = new Map();
  return (/** @type {T[]} */ items) => {
    elementsByKey = new Map(items.map((item) => [getKey(item), elementsByKey.get(getKey(item)) ?? buildElement(item)]));
    syncChildren(parent, [...elementsByKey.values()]);
    return elementsByKey;
  };
}

/**
 * Sets the text of element only if it differs, which preserves a selection and avoids repeated screen
 * reader announcements.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @param {string} id */
export const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Replaces control, bidirectional and zero-width characters with their code points, because they can
 * disguise a command or a name.
 * @param {unknown} text
 */
export function escapeInvisible(text) {
  return String(text).replaceAll(/(?![\n\t]|\r\n)[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu, (character) => {
    return `\u27e8U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}\u27e9`;
  });
}

/**
 * Makes the children of target equal to those of source, which it consumes. It keeps every node that it
 * can, so that a selection survives. Buttons are kept unchanged, with their listeners and their state.
 * @param {Node} target
 * @param {Node} source
 */
export function patchChildren(target, source) {
  const existing = [...target.childNodes];
  const desired = [...source.childNodes];
  desired.forEach((node, index) => (existing[index] ? patchNode(existing[index], node) : target.appendChild(node)));
  for (const node of existing.slice(desired.length)) node.remove();
}

/**
 * @param {ChildNode} target
 * @param {ChildNode} source
 */
function patchNode(target, source) {
  if (target.nodeName !== source.nodeName) return target.replaceWith(source);
  if (target instanceof HTMLButtonElement || target.isEqualNode(source)) return;
  if (target instanceof Element && source instanceof Element) {
    for (const name of target.getAttributeNames()) if (!source.hasAttribute(name)) target.removeAttribute(name);
    for (const { name, value } of source.attributes) if (target.getAttribute(name) !== value) target.setAttribute(name, value);
    patchChildren(target, source);
  } else if (target instanceof CharacterData && source instanceof CharacterData) {
    let commonLength = 0;
    while (commonLength < target.length && target.data[commonLength] === source.data[commonLength]) commonLength++;
    target.replaceData(commonLength, target.length, source.data.slice(commonLength));
  }
}

/** Focuses the page's main control, or else its heading. */
export function focusMain() {
  const candidates = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-main-focus]"), ...document.querySelectorAll("h1")]);
  candidates.find((element) => element.checkVisibility())?.focus({ preventScroll: true });
}

/** @param {Element} element */
const isFocusable = (element) => element.isConnected && !element.closest("[hidden], :disabled");

/**
 * Calls updateDOM. If that removes, hides or disables the focused element, the focus moves to the element
 * that getFallback returns, or else to the page's main control, rather than to the body.
 * @param {() => unknown} updateDOM
 * @param {() => HTMLElement | null | undefined} [getFallback]
 */
export function preserveFocus(updateDOM, getFallback) {
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  const wasFocusable = focused && focused !== document.body && isFocusable(focused); // If not, an enclosing call moves the focus.
  updateDOM();
  if (!wasFocusable) return;
  if (isFocusable(focused)) {
    // Moving an element within the document blurs it.
    if (document.activeElement === document.body) focused.focus({ preventScroll: true });
  } else if ([focused, document.body].some((element) => element === document.activeElement)) {
    const fallback = getFallback?.();
    if (fallback) fallback.focus({ preventScroll: true });
    else focusMain();
  }
}
