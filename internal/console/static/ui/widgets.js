// Components that several views share.

import { getElement, createElement } from "./dom.js";
import { createIcon } from "./icons.js";

const TOAST_MS = 10_000;

/** @param {string} text */
export const capitalizeText = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * The daemon's messages start in lower case, with a word or with a name such as a path. Only the words
 * that are not names are capitalized.
 * @param {unknown} error
 */
export function formatError(error) {
  return (error instanceof Error ? error.message : String(error)).replace(/^(the|this|there|no|not|nothing|cannot) /, capitalizeText);
}

/** @param {unknown} error */
export function showToast(error) {
  if (error instanceof DOMException && error.name === "AbortError") return; // The user left the page.
  const element = createElement("div", { class: "toast" }, createIcon("alert"), createElement("p", {}, formatError(error)));
  element.append(createIconButton("close", "Dismiss", () => element.remove()));
  getElement("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/**
 * Announces text to a screen reader without moving the focus.
 * @param {string} text
 */
export function announceText(text) {
  getElement("announcer").replaceChildren(createElement("p", {}, text));
}

/**
 * Runs action unless control is busy or suspended, and shows any error in a toast. The control stays enabled,
 * because a disabled control loses the focus.
 * @param {Element} control
 * @param {() => unknown} action
 */
export async function runAction(control, action) {
  if (control.hasAttribute("aria-busy") || control.ariaDisabled) return;
  control.setAttribute("aria-busy", "true");
  getElement("toasts").replaceChildren(); // An earlier error must not seem to be this action's.
  try {
    await action();
  } catch (error) {
    showToast(error);
  } finally {
    control.removeAttribute("aria-busy");
  }
}

/**
 * @param {string} style The button's classes.
 * @param {() => unknown} action
 * @param {...import("./dom.js").Child} label
 */
export function createButton(style, action, ...label) {
  const element = createElement("button", { type: "button", class: style }, ...label);
  element.addEventListener("click", () => runAction(element, action));
  return element;
}

/**
 * @param {import("./icons.js").IconName} name
 * @param {string} label
 * @param {() => unknown} action
 */
export function createIconButton(name, label, action) {
  return Object.assign(createButton("quiet square", action, createIcon(name)), { ariaLabel: label, title: label });
}

/**
 * Creates a placeholder for content that is empty, loading or unavailable.
 * @param {import("./icons.js").IconName} name
 * @param {string} heading
 * @param {string} [text]
 * @param {import("./dom.js").Child} [action]
 */
export function createPlaceholder(name, heading, text, action) {
  return createElement("div", { class: "placeholder" }, createIcon(name), createElement("h2", {}, heading), text && createElement("p", {}, text), action);
}

/** @param {string} text */
export const createNote = (text) => createElement("p", { class: "note muted" }, text);

/**
 * @param {string} heading
 * @param {Node} content
 */
export function createSection(heading, content) {
  return createElement("section", {}, createElement("h2", {}, heading), createElement("div", { class: "panel" }, content));
}

/**
 * Shows a modal dialog, and resolves to true if the user confirms.
 * @param {string} heading
 * @param {Node} content
 * @param {string} [verb] The label of the button that confirms. Without it, the dialog can only be closed.
 * @returns {Promise<boolean>}
 */
export function showDialog(heading, content, verb) {
  const dialog = createElement("dialog", { "aria-label": heading });
  const dismiss = createButton("", () => dialog.close(), verb ? "Cancel" : "Close");
  const actions = createElement("div", { class: "actions" }, dismiss, verb && createElement("button", { class: "primary" }, verb));
  const confirmDialog = (/** @type {Event} */ event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  dialog.append(createElement("form", { submit: confirmDialog }, createElement("h2", {}, heading), content, actions));
  getElement("app").appendChild(dialog).showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
