// A select element for one of a session's settings.

import { createElement, createKeyedList } from "./dom.js";
import { runAction } from "./widgets.js";

/**
 * Creates a select element that shows the daemon's current value, and reverts if onSelect fails.
 * @param {string} label
 * @param {(id: string) => Promise<void>} onSelect
 * @param {() => void} onError
 */
export function createPicker(label, onSelect, onError) {
  const element = createElement("select", { "aria-label": label, title: label, hidden: true });
  const showOptions = createKeyedList(
    element,
    (/** @type {{id: string, name: string}} */ choice) => choice.id,
    ({ id, name }) => createElement("option", { value: id }, name),
  );
  /** @type {string | undefined} */
  let shownValue;

  async function submitSelection() {
    // Arrow keys can change the value again while a request is in flight.
    for (let sent; sent !== element.value; ) {
      sent = element.value;
      await onSelect(sent).catch((error) => {
        shownValue = undefined;
        onError();
        throw error;
      });
    }
  }
  element.addEventListener("change", () => runAction(element, submitSelection));

  return {
    element,
    /**
     * @param {{id: string, name: string}[]} choices
     * @param {string} current
     */
    showChoices(choices, current) {
      element.hidden = choices.length === 0;
      if (element.hidden) return;
      showOptions(choices.some(({ id }) => id === current) ? choices : [...choices, { id: current, name: current }]);
      if (current !== shownValue) element.value = shownValue = current;
    },
  };
}
