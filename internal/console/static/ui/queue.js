// The queued prompts, and the buttons that cancel a prompt.

import { getVisibleName, isDeveloper } from "../api/identity.js";
import { createElement, createKeyedList } from "./dom.js";
import { createIcon } from "./icons.js";
import { createButton, createIconButton } from "./widgets.js";

/** After a prompt leaves, another takes its position under the pointer. The buttons ignore clicks for this long. */
const CLICK_GUARD_MS = 600;

/** @param {import("../api/session.js").Session} session */
export function createQueueControls(session) {
  const list = createElement("ul", { class: "queue", "aria-label": "Queued prompts" });
  const stop = ignoreRepeatedClicks(createButton("stop", () => cancelPrompt(session.transcript.turn), createIcon("stop"), "Stop"));
  const showRows = createKeyedList(list, (/** @type {import("../model/transcript.js").SentPrompt} */ prompt) => prompt.promptId, createRow);
  /** @type {string[]} */
  let shownPromptIds = [];
  let guardTimer = 0;

  /** @param {import("../model/transcript.js").SentPrompt} prompt */
  function createRow({ promptId, text, actor }) {
    const remove = isDeveloper() && ignoreRepeatedClicks(createIconButton("close", "Remove from the queue", () => cancelPrompt(promptId)));
    const author = createElement("small", { class: "muted" }, getVisibleName(actor));
    return createElement("li", {}, createElement("span", { class: "eyebrow" }, "Queued"), createElement("bdi", { title: text }, text), author, remove);
  }

  function suspendButtons() {
    const setDisabled = (/** @type {string | null} */ value) => [stop, ...list.querySelectorAll("button")].forEach((button) => (button.ariaDisabled = value));
    setDisabled("true");
    clearTimeout(guardTimer);
    guardTimer = setTimeout(setDisabled, CLICK_GUARD_MS, null);
  }

  /** @param {string} promptId */
  function cancelPrompt(promptId) {
    suspendButtons();
    return session.cancelPrompt(promptId);
  }

  function renderQueue() {
    const { transcript, ready } = session;
    const promptIds = [transcript.turn, ...transcript.queue.keys()].filter(Boolean);
    stop.hidden = !ready || !transcript.turn;
    showRows(ready ? [...transcript.queue.values()] : []);
    if (promptIds.length > 0 && shownPromptIds.some((id) => !promptIds.includes(id))) suspendButtons();
    shownPromptIds = promptIds;
  }

  return { list, stop, renderQueue };
}

/**
 * The system's double-click interval can exceed CLICK_GUARD_MS.
 * @param {HTMLButtonElement} button
 */
function ignoreRepeatedClicks(button) {
  button.addEventListener("click", (event) => event.detail > 1 && event.stopImmediatePropagation(), { capture: true });
  return button;
}
