// The form for the agent's questions. Its input is kept in sessionStorage, so it survives navigation.

import { isDeveloper } from "../api/identity.js";
import { createElement } from "./dom.js";

/**
 * @param {wire.Question[]} questions
 * @param {string} requestId
 */
export function createQuestionForm(questions, requestId) {
  const fieldsets = questions.map((question, i) => createQuestionField(question, `${requestId}-${i}`));
  const inputs = fieldsets.flatMap((fieldset) => [...fieldset.querySelectorAll("input")]);
  const storageKey = `qwen-answers:${requestId}`;
  /** @type {{value: string, checked: boolean}[]} */
  const saved = JSON.parse(sessionStorage.getItem(storageKey) ?? "[]");
  saved.forEach((state, i) => Object.assign(inputs[i], state));
  const saveInputs = () => sessionStorage.setItem(storageKey, JSON.stringify(inputs.map(({ value, checked }) => ({ value, checked }))));
  for (const fieldset of fieldsets) fieldset.addEventListener("input", saveInputs);

  function getAnswers() {
    const unanswered = fieldsets.find((fieldset) => !getAnswer(fieldset));
    if (unanswered) {
      unanswered.querySelector("input")?.focus();
      throw new Error("Answer each question first.");
    }
    return Object.fromEntries(fieldsets.map((fieldset, i) => [i, getAnswer(fieldset)]));
  }
  return { body: fieldsets, getAnswers };
}

/** @param {HTMLElement} fieldset */
function getAnswer(fieldset) {
  const selected = [...fieldset.querySelectorAll("input")].filter((input) => input.checked || input.type === "text");
  return selected.map((input) => input.value.trim()).filter(Boolean).join(", ");
}

/**
 * @param {wire.Question} question
 * @param {string} name
 */
function createQuestionField({ question, options = [], multiSelect }, name) {
  const other = createElement("input", { placeholder: "Another answer", "aria-label": "Another answer" });
  const inputs = options.map(({ label }) => createElement("input", { type: multiSelect ? "checkbox" : "radio", name, value: label }));
  if (!multiSelect) {
    other.addEventListener("input", () => inputs.forEach((input) => (input.checked = false)));
    for (const input of inputs) input.addEventListener("input", () => (other.value = ""));
  }
  const choices = options.map(({ label, description }, i) => {
    const text = createElement("span", {}, label, description && createElement("small", { class: "muted" }, description));
    return isDeveloper() ? createElement("label", { class: "choice" }, inputs[i], text) : createElement("p", { class: "choice" }, text);
  });
  return createElement("fieldset", {}, createElement("legend", {}, question), choices, isDeveloper() && other);
}
