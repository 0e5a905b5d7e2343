// The entry point. It shows the sign-in page until there is a token, and then the workspace.

import { token } from "./api/token.js";
import { clearAttachments } from "./model/draft.js";
import { getElement } from "./ui/dom.js";
import { createShell } from "./ui/shell.js";
import { createSignInPage } from "./ui/signin.js";

let lifetime = new AbortController();

function renderApp() {
  lifetime.abort();
  lifetime = new AbortController();
  if (!token.value) clearAttachments();
  getElement("app").replaceChildren(token.value ? createShell(lifetime.signal) : createSignInPage());
  /** @type {HTMLElement | null} */ (document.querySelector("[autofocus]"))?.focus();
}

token.subscribe(renderApp);
