// The prompt box, with its attachments and the pickers for model and approval mode.

import { Draft } from "../model/draft.js";
import { createAttachmentList, readAttachment } from "./attachments.js";
import { createCompletion, HELP_COMMAND, showCommandList } from "./commands.js";
import { createElement, preserveFocus } from "./dom.js";
import { createIcon } from "./icons.js";
import { createPicker } from "./picker.js";
import { runAction, createIconButton, showToast } from "./widgets.js";

/**
 * @param {import("../api/session.js").Session} session
 * @param {{stop: HTMLElement, maxBodyBytes?: number, onSend: () => void}} options
 */
export function createComposer(session, { stop, maxBodyBytes = Infinity, onSend }) {
  const draft = new Draft(session.id);
  // A touch screen's keyboard covers half of the page, so it opens only on a tap.
  const hasKeyboard = matchMedia("(pointer: fine)").matches;

  const field = createElement("textarea", { rows: 1, "aria-label": "Prompt", dir: "auto", "data-main-focus": hasKeyboard }, draft.text);
  const completion = createCompletion(field, () => session.listCommands(), (text) => updateDraft({ text }));
  const attachments = createAttachmentList((removed) => updateDraft({ attachments: draft.attachments.filter((each) => each !== removed) }));
  const fileInput = createElement("input", { type: "file", multiple: true, hidden: true });
  const attach = createIconButton("attach", "Attach an image or a file", () => fileInput.click());
  const send = createElement("button", { class: "primary square", "aria-label": "Send", title: "Send" }, createIcon("up"));
  const model = createPicker("Model", (id) => session.setModel(id), renderComposer);
  const mode = createPicker("Approval mode", (id) => session.setMode(id), renderComposer);
  const controls = createElement("div", { class: "controls" }, attach, model.element, mode.element, createElement("div", { class: "actions" }, stop, send));
  const form = createElement("form", { class: "composer", submit: submitDraft }, completion.element, attachments.element, field, fileInput, controls);

  /** @param {Partial<import("../model/draft.js").DraftContent>} changes */
  function updateDraft(changes) {
    draft.updateContent(changes);
    preserveFocus(showDraft);
  }

  function showDraft() {
    if (field.value !== draft.text) field.value = draft.text;
    field.style.height = "";
    if (field.value) field.style.height = `${field.scrollHeight}px`;
    attachments.showAttachments(draft.attachments);
    send.disabled = draft.isEmpty;
  }

  /** @param {File[]} files */
  async function attachFiles(files) {
    for (const file of files) {
      const attachment = await readAttachment(file, draft.attachments, maxBodyBytes).catch(showToast);
      if (attachment) updateDraft({ attachments: [...draft.attachments, attachment] });
    }
  }

  /**
   * @param {Event} event
   * @param {DataTransfer | null} transfer
   */
  function attachTransferredFiles(event, transfer) {
    if (!transfer?.files.length) return;
    event.preventDefault();
    void attachFiles([...transfer.files]);
  }

  /** @param {KeyboardEvent} event */
  function handleKeydown(event) {
    if (event.isComposing) return;
    if (completion.handleKey(event)) event.preventDefault();
    else if (event.key === "Enter" && !event.shiftKey && (hasKeyboard || event.ctrlKey || event.metaKey)) submitDraft(event);
  }

  /** @param {Event} event */
  function submitDraft(event) {
    event.preventDefault();
    if (draft.isEmpty) return;
    completion.hideMatches();
    void runAction(send, async () => {
      const sent = draft.attachments;
      field.readOnly = true; // Keep the text until the daemon accepts the prompt.
      await sendDraft().finally(() => (field.readOnly = false));
      updateDraft({ text: "", attachments: draft.attachments.filter((each) => !sent.includes(each)) });
    });
  }

  async function sendDraft() {
    if (draft.text.trim() === `/${HELP_COMMAND.name}` && draft.attachments.length === 0) {
      const commands = await session.listCommands();
      if (!commands.some(({ name }) => name === HELP_COMMAND.name)) return showCommandList(commands);
    }
    onSend();
    await session.sendPrompt(draft);
  }

  /**
   * Adds a prompt that did not complete to the draft.
   * @param {import("../model/transcript.js").SentPrompt} prompt
   */
  function restorePrompt(prompt) {
    const { text, attachments: restored } = session.sentDrafts.get(prompt.promptId) ?? { text: prompt.text, attachments: [] };
    updateDraft({ text: [draft.text, text].filter(Boolean).join("\n\n"), attachments: [...new Set([...draft.attachments, ...restored])] });
    field.focus();
  }

  function renderComposer() {
    const { transcript, state } = session;
    field.placeholder = transcript.turn ? "Queue a message" : "Message the agent";
    model.showChoices(state.models?.availableModels.map(({ modelId, name }) => ({ id: modelId, name })) ?? [], transcript.model);
    mode.showChoices(state.modes?.availableModes ?? [], transcript.mode);
  }

  field.addEventListener("input", () => updateDraft({ text: field.value }));
  field.addEventListener("keydown", handleKeydown);
  // Office programs put a picture of copied text on the clipboard beside the text.
  field.addEventListener("paste", (event) => event.clipboardData?.types.includes("text/rtf") || attachTransferredFiles(event, event.clipboardData));
  form.addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
  form.addEventListener("drop", (event) => attachTransferredFiles(event, event.dataTransfer));
  fileInput.addEventListener("change", () => {
    void attachFiles([...(fileInput.files ?? [])]);
    fileInput.value = ""; // Selecting the same file again must be a change.
  });
  requestAnimationFrame(showDraft);
  return { element: form, renderComposer, restorePrompt };
}
