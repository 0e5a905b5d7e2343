// Shows the connection's state: always as a badge, and as a banner when it needs explaining.

import { connection } from "../api/connection.js";
import { setChildren, createElement, setText } from "./dom.js";
import { createIcon } from "./icons.js";
import { createButton, capitalizeText, formatError } from "./widgets.js";

/** @param {AbortSignal} signal */
export function createConnectionBadge(signal) {
  const badge = createElement("span", { role: "status", "aria-label": "Connection" });
  connection.subscribe(({ state }) => {
    badge.className = `badge ${state}`;
    setText(badge, capitalizeText(state));
  }, signal);
  return badge;
}

/**
 * @param {() => Promise<void>} wakeWorkspace
 * @param {AbortSignal} signal
 */
export function createConnectionBanner(wakeWorkspace, signal) {
  const banner = createElement("div", { class: "banner" });
  const createParagraph = (/** @type {string} */ text) => createElement("p", {}, text);
  connection.subscribe(({ state, reason }) => {
    banner.dataset.state = state;
    switch (state) {
      case "asleep":
        return setChildren(banner, createIcon("moon"), createParagraph("The workspace is asleep. Its sessions and files are kept."), createButton("", wakeWorkspace, "Wake it"));
      case "waking":
        return setChildren(banner, createIcon("spinner"), createParagraph("Waking the workspace. This page continues when it is ready."));
      case "suspended":
        return setChildren(banner, createIcon("moon"), createParagraph(formatError(reason)));
      case "unavailable":
        return setChildren(banner, createIcon("alert"), createParagraph(formatError(reason)), createButton("", wakeWorkspace, "Try again"));
      case "reconnecting":
        return setChildren(banner, reason && [createIcon("spinner"), createParagraph(`${reason} Retrying. A turn that was in progress may still be running.`)]);
      default:
        return setChildren(banner);
    }
  }, signal);
  return banner;
}
