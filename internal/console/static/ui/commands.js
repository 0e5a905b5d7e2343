// Completes and lists slash commands.

import { createElement, setChildren } from "./dom.js";
import { showDialog } from "./widgets.js";

/** The console runs this command itself, because Qwen Code offers it only in its terminal interface. */
export const HELP_COMMAND = { name: "help", description: "List the commands" };

/** @type {(a: agent.Command, b: agent.Command) => number} */
const compareNames = (a, b) => a.name.localeCompare(b.name);

/** @param {agent.Command[]} commands */
export function showCommandList(commands) {
  const rows = commands.toSorted(compareNames).flatMap(({ name, description }) => [createElement("dt", {}, `/${name}`), createElement("dd", { class: "muted" }, description)]);
  const list = createElement("div", { class: "scrollable", tabindex: 0, role: "group", "aria-label": "Commands" }, createElement("dl", { class: "commands" }, rows));
  void showDialog("Commands", rows.length > 0 ? list : createElement("p", { class: "muted" }, "The agent has no commands."));
}

/**
 * Offers commands while field holds only a slash and the start of a name.
 * @param {HTMLTextAreaElement} field
 * @param {() => Promise<agent.Command[]>} listCommands
 * @param {(text: string) => void} onComplete
 */
export function createCompletion(field, listCommands, onComplete) {
  const keepFocus = (/** @type {Event} */ event) => event.preventDefault();
  const element = createElement("ul", { id: "completion", class: "completion", role: "listbox", "aria-label": "Commands", tabindex: 0, hidden: true, mousedown: keepFocus });
  field.setAttribute("aria-autocomplete", "list");
  field.setAttribute("aria-controls", element.id);
  /** @type {agent.Command[]} */
  let matches = [];
  let selectedIndex = 0;
  const getPrefix = () => /^\/(\S*)$/.exec(field.value)?.[1].toLowerCase();

  /**
   * @param {agent.Command[]} commands
   * @param {number} [index]
   */
  function showMatches(commands, index = 0) {
    [matches, selectedIndex] = [commands, index];
    setChildren(element, matches.map(createOption));
    element.hidden = matches.length === 0;
    element.children[index]?.scrollIntoView({ block: "nearest" });
    if (element.hidden) field.removeAttribute("aria-activedescendant");
    else field.setAttribute("aria-activedescendant", `command-${index}`);
  }

  /**
   * @param {agent.Command} command
   * @param {number} index
   */
  function createOption(command, index) {
    const attributes = { id: `command-${index}`, role: "option", "aria-selected": String(index === selectedIndex), click: () => completeCommand(command) };
    return createElement("li", attributes, createElement("code", {}, `/${command.name}`), createElement("span", { class: "muted" }, command.description));
  }

  /** @param {agent.Command} command */
  function completeCommand(command) {
    showMatches([]);
    onComplete(`/${command.name} `);
  }

  async function updateMatches() {
    const commands = getPrefix() === undefined ? [] : await listCommands().catch(() => []); // /help shows the error.
    const prefix = getPrefix(); // The text may have changed during the request.
    const offered = commands.some(({ name }) => name === HELP_COMMAND.name) ? commands : [...commands, HELP_COMMAND];
    showMatches(prefix === undefined ? [] : offered.filter(({ name }) => name.toLowerCase().startsWith(prefix)).toSorted(compareNames));
  }

  field.addEventListener("input", updateMatches);
  field.addEventListener("blur", () => showMatches([]));
  return {
    element,
    hideMatches: () => showMatches([]),
    /**
     * Returns true if event was a key of the completion list.
     * @param {KeyboardEvent} event
     */
    handleKey({ key, shiftKey }) {
      const selected = matches[selectedIndex];
      if (!selected || shiftKey) return false;
      if (key === "ArrowDown" || key === "ArrowUp") showMatches(matches, (selectedIndex + (key === "ArrowDown" ? 1 : matches.length - 1)) % matches.length);
      else if (key === "Escape") showMatches([]);
      else if (key === "Tab" || (key === "Enter" && field.value !== `/${selected.name}`)) completeCommand(selected);
      else return false;
      return true;
    },
  };
}
