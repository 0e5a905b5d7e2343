// The sidebar: the sessions, the links to the other pages, and the user.

import { getVisibleName, identity, isDeveloper } from "../api/identity.js";
import { signOut } from "../api/token.js";
import { createElement, setText } from "./dom.js";
import { createIcon } from "./icons.js";
import { createNotificationToggle } from "./notifications.js";
import { getCurrentRoute, buildHref, listPages } from "./route.js";
import { createSessionList } from "./sessionlist.js";
import { createBudgetMeter } from "./usage.js";
import { createButton, createIconButton } from "./widgets.js";

/**
 * @param {import("../api/sessions.js").SessionList} sessions
 * @param {() => Promise<void>} createSession
 * @param {AbortSignal} signal
 */
export function createSidebar(sessions, createSession, signal) {
  const create = createButton("new", createSession, createIcon("plus"), "New session");
  const links = createElement("div", { class: "nav-links" });
  const userName = createElement("bdi");

  function markCurrentLink() {
    for (const link of links.querySelectorAll("a")) link.ariaCurrent = link.hash === `#/${getCurrentRoute().page}` ? "page" : null;
  }

  identity.subscribe((user) => {
    create.hidden = !isDeveloper();
    links.replaceChildren(...listPages().map(({ page, icon, label }) => createElement("a", { href: buildHref(page) }, createIcon(icon), label)));
    setText(userName, (userName.title = user ? `${getVisibleName(user) || "Workspace token"}${isDeveloper() ? "" : " · viewer"}` : ""));
    markCurrentLink();
  }, signal);
  addEventListener("hashchange", markCurrentLink, { signal });

  return createElement(
    "nav",
    { class: "sidebar", "aria-label": "Workspace" },
    createElement("div", { class: "brand", tabindex: -1 }, createElement("img", { src: "console/logo.svg", alt: "", width: 26, height: 26 }), "Qwen Workspace"),
    create,
    createSessionList(sessions, signal),
    links,
    createBudgetMeter(sessions, signal),
    createElement("div", { class: "account" }, userName, createNotificationToggle(sessions, signal), createIconButton("leave", "Sign out", () => signOut())),
  );
}
