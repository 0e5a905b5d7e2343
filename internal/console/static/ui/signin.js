import { signOutReason, signInWithToken } from "../api/token.js";
import { createElement } from "./dom.js";

export function createSignInPage() {
  document.title = "Sign in · Qwen Workspace";
  const field = createElement("input", {
    id: "token",
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
    "aria-describedby": "signin-error",
  });
  const remember = createElement("input", { type: "checkbox" });
  const errorText = createElement("p", { id: "signin-error", class: "form-error", role: "alert" }, signOutReason);

  /** @param {Event} event */
  function submitToken(event) {
    event.preventDefault();
    if (!signInWithToken(field.value, remember.checked)) errorText.textContent = signOutReason;
  }

  return createElement(
    "main",
    { class: "signin" },
    createElement(
      "form",
      { submit: submitToken },
      createElement("img", { src: "console/logo.svg", alt: "", width: 44, height: 44 }),
      createElement("h1", {}, "Sign in to your workspace"),
      createElement("p", { class: "muted" }, "Watch, steer and approve the agent's work from here."),
      createElement("label", { for: "token" }, "Access token"),
      field,
      errorText,
      createElement("label", { class: "choice" }, remember, "Remember on this device"),
      createElement("button", { class: "primary" }, "Sign in"),
      createElement("p", { class: "muted hint" }, "No token? ", createElement("code", {}, "kubectl qwen open NAME"), " signs you in."),
    ),
  );
}
