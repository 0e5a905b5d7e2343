// The token is kept in sessionStorage, or in localStorage if the user chooses to be remembered.

import { Observable } from "../model/observable.js";

const STORAGE_KEY = `qwen-token:${location.pathname}`;

/** Carries a sign-out to the workspace's other tabs. */
const signOutChannel = new BroadcastChannel(STORAGE_KEY);

export const token = new Observable(sessionStorage.getItem(STORAGE_KEY) ?? localStorage.getItem(STORAGE_KEY) ?? "");

/** Why the user was signed out, for the sign-in form. */
export let signOutReason = "";

/**
 * @param {string} text
 * @param {boolean} remember
 */
export function signInWithToken(text, remember) {
  const value = text.trim();
  if (!/^[\x20-\x7e]+$/.test(value)) {
    signOut("That is not a token: a token has only ASCII letters, digits and punctuation.");
    return false;
  }
  // A remembered token has no copy in the tab, with which a discarded tab would outlive a sign-out.
  sessionStorage.removeItem(STORAGE_KEY);
  (remember ? localStorage : sessionStorage).setItem(STORAGE_KEY, value);
  token.value = value;
  return true;
}

/** @param {string} [reason] Why the token is invalid. Without a reason, the user is signing out of every tab. */
export function signOut(reason = "") {
  if (!reason) signOutChannel.postMessage(null); // oxlint-disable-line unicorn/require-post-message-target-origin -- A channel has no target origin.
  clearToken(reason);
}

/** @param {string} reason */
function clearToken(reason) {
  signOutReason = reason;
  sessionStorage.removeItem(STORAGE_KEY);
  // A link with an invalid token must not delete a valid stored token.
  if (!reason || localStorage.getItem(STORAGE_KEY) === token.value) localStorage.removeItem(STORAGE_KEY);
  if (!reason) sessionStorage.clear(); // This also deletes the drafts.
  token.value = "";
}

/** Signs in with the token of a `#token=` URL, and removes it from the tab's history. */
function consumeTokenFromURL() {
  if (!location.hash.startsWith("#token=")) return;
  // A plus sign is part of a base64 token, not a space.
  const urlToken = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  history.replaceState(null, "", location.pathname + location.search);
  signInWithToken(urlToken ?? "", false);
}

consumeTokenFromURL();
signOutChannel.addEventListener("message", () => clearToken(""));
addEventListener("hashchange", consumeTokenFromURL);
