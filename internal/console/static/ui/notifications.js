// Browser notifications, for a user who has opted in, when a turn ends or waits for approval.

import { getTitle } from "../api/sessions.js";
import { buildHref, getCurrentRoute } from "./route.js";
import { createIconButton } from "./widgets.js";

const STORAGE_KEY = `qwen-notifications:${location.pathname}`;

const isEnabled = () => localStorage.getItem(STORAGE_KEY) !== null && Notification.permission === "granted";

/**
 * Returns the text of the notification for a change of a session, or "".
 * @param {wire.SessionSummary | undefined} previous
 * @param {wire.SessionSummary} current
 */
function describeChange(previous, current) {
  if (current.pendingInteractionCount > (previous?.pendingInteractionCount ?? 0)) return "The agent is waiting for approval.";
  // A short turn can start and end between two polls.
  const hasTurnEnded = previous && !current.hasActivePrompt && (previous.hasActivePrompt || previous.updatedAt !== current.updatedAt);
  if (!hasTurnEnded || current.closed) return "";
  return current.hasTurnError ? "The turn has failed." : "The turn has ended.";
}

/**
 * @param {wire.SessionSummary} summary
 * @param {string} body
 */
function showNotification(summary, body) {
  if (document.hasFocus() && getCurrentRoute().subject === summary.sessionId) return;
  // With one tag, the notifications of several tabs replace each other.
  const notification = new Notification(getTitle(summary), { body, tag: `${summary.sessionId} ${summary.updatedAt} ${body}` });
  notification.addEventListener("click", () => {
    window.focus();
    location.hash = buildHref("session", summary.sessionId);
    notification.close();
  });
}

/**
 * Returns the opt-in button, or false if the page cannot create notifications.
 * @param {import("../api/sessions.js").SessionList} sessions
 * @param {AbortSignal} signal
 */
export function createNotificationToggle(sessions, signal) {
  // Browsers on Android have the API, but show notifications only for a service worker.
  if (!("Notification" in window) || !isSecureContext || navigator.userAgent.includes("Android")) return false;
  const button = createIconButton("bell", "Notify me when a turn ends or waits", async () => {
    if (isEnabled()) localStorage.removeItem(STORAGE_KEY);
    else if ((await Notification.requestPermission()) === "granted") localStorage.setItem(STORAGE_KEY, "");
    else throw new Error("The browser blocks notifications from this site. Allow them in its site settings.");
    button.ariaPressed = String(isEnabled());
  });

  /** @type {Map<string, wire.SessionSummary> | undefined} */
  let previousById;
  sessions.summaries.subscribe((summaries) => {
    button.ariaPressed = String(isEnabled());
    for (const summary of previousById && isEnabled() ? (summaries ?? []) : []) {
      const body = describeChange(previousById?.get(summary.sessionId), summary);
      if (body) showNotification(summary, body);
    }
    previousById = summaries && new Map(summaries.map((summary) => [summary.sessionId, summary]));
  }, signal);
  return button;
}
