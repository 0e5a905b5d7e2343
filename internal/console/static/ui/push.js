// The Push button, its dialog and its result.

import { pushChanges } from "../api/changes.js";
import { createElement, escapeInvisible, setChildren } from "./dom.js";
import { createIcon } from "./icons.js";
import { createButton, formatError, showDialog } from "./widgets.js";

/** @param {wire.PushResult} result */
function createResult({ outcome, branch, commit = "", pullRequestUrl = "", warnings = [] }) {
  const target = [createElement("code", {}, commit.slice(0, 12)), " on the branch ", createElement("code", {}, escapeInvisible(branch)), ". "];
  const text = outcome === "no_changes" ? "There is nothing to push." : [outcome === "updated" ? "Pushed " : "Already pushed: ", ...target];
  // The git server supplies the address.
  const link = /^https?:\/\//.test(pullRequestUrl) && createElement("a", { href: pullRequestUrl, title: pullRequestUrl, target: "_blank", rel: "noopener noreferrer" }, "Open a pull request");
  return [
    createElement("p", { class: "success" }, createIcon("check"), createElement("span", {}, text, link)),
    ...warnings.map((warning) => createElement("p", { class: "warning" }, formatError(warning))),
  ];
}

export function createPushControls() {
  const result = createElement("div", { class: "stack", role: "status" });
  // The fields outlive the dialog, so that a rejected push can be corrected.
  const branch = createElement("input", { placeholder: "qwen/WORKSPACE", autocapitalize: "none", spellcheck: "false" });
  const message = createElement("input", { placeholder: "Optional" });
  const form = createElement(
    "div",
    { class: "stack" },
    createElement("p", { class: "muted" }, "This commits every uncommitted change, and pushes it with the agent's commits."),
    createElement("label", {}, "Branch", branch),
    createElement("label", {}, "Commit message", message),
  );

  async function confirmPush() {
    if (!(await showDialog("Push the changes", form, "Push"))) return;
    setChildren(result, createElement("p", { class: "activity" }, createIcon("spinner"), "Pushing"));
    result.scrollIntoView({ block: "end" });
    try {
      setChildren(result, createResult(await pushChanges({ branch: branch.value.trim(), message: message.value.trim() })));
    } catch (error) {
      setChildren(result, createElement("p", { class: "error" }, createIcon("alert"), createElement("span", {}, formatError(error))));
    }
  }

  return { button: createButton("primary", confirmPush, "Push"), result };
}
