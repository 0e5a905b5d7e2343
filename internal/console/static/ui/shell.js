// The layout around every page: the sidebar, the top bar and the connection state.

import { connection } from "../api/connection.js";
import { callApi } from "../api/http.js";
import { identity, isDeveloper } from "../api/identity.js";
import { SessionList } from "../api/sessions.js";
import { Observable } from "../model/observable.js";
import { createChangesPage } from "./changes.js";
import { createConnectionBadge, createConnectionBanner } from "./connection.js";
import { setChildren, createElement, focusMain, setText } from "./dom.js";
import { createFilesPage } from "./files.js";
import { getCurrentRoute, buildHref, listPages } from "./route.js";
import { createSessionPage } from "./session.js";
import { createSidebar } from "./sidebar.js";
import { createStatusPage } from "./status.js";
import { createUsagePage } from "./usage.js";
import { createButton, createIconButton, formatError, createPlaceholder } from "./widgets.js";

/**
 * @typedef {{capabilities: wire.Capabilities, sessions: SessionList, lastSessionId?: string}} Workspace
 *
 * @typedef {object} Context The arguments of a page.
 * @property {Workspace} workspace
 * @property {string} subject
 * @property {Observable<string>} title
 * @property {HTMLElement} actions The page's container in the top bar.
 * @property {AbortSignal} signal Aborts when the user leaves the page.
 */

/** @type {Record<string, (context: Context) => HTMLElement>} */
const PAGE_BUILDERS = { changes: createChangesPage, files: createFilesPage, usage: createUsagePage, status: createStatusPage };

/** @param {AbortSignal} signal */
export function createShell(signal) {
  identity.value = undefined;
  const sessions = new SessionList();
  const title = new Observable("Workspace");
  const heading = createElement("h1", { tabindex: -1 });
  const actions = createElement("div", { class: "actions" });
  const content = createElement("div", { class: "content" });
  const menu = createIconButton("menu", "Menu", () => setDrawerOpen(true));
  menu.classList.add("menu");
  const main = createElement(
    "main",
    {},
    createElement("header", { class: "topbar" }, menu, heading, actions, createConnectionBadge(signal)),
    createConnectionBanner(connectToWorkspace, signal),
    content,
  );
  const sidebar = createSidebar(sessions, createSession, signal);
  const skipLink = createElement("a", { class: "skip", href: "#/", click: skipToMain }, "Skip to the main content");
  sidebar.prepend(skipLink);
  const root = createElement("div", { class: "shell" }, sidebar, createElement("div", { class: "scrim", click: () => setDrawerOpen(false) }), main);
  /** @type {Workspace | undefined} */
  let workspace;
  let openFailed = false;
  let pageLifetime = new AbortController();

  /** @param {Event} event */
  function skipToMain(event) {
    event.preventDefault(); // The fragment holds the route.
    focusMain();
  }

  /** @param {boolean} open */
  function setDrawerOpen(open) {
    if (open === main.inert) return;
    root.classList.toggle("drawer-open", open);
    main.inert = open;
    (open ? /** @type {HTMLElement} */ (sidebar.querySelector(".brand")) : menu)?.focus();
  }

  async function createSession() {
    location.hash = buildHref("session", await sessions.createSession(signal));
  }

  /** Wakes the workspace, and shows the page once it has first answered. */
  async function connectToWorkspace() {
    const [capabilities, user] = await Promise.all(["capabilities", "identity"].map((path) => callApi("GET", path, { signal })));
    if (workspace) return;
    identity.value = user;
    openFailed = false;
    workspace = { capabilities, sessions };
    showPage();
  }

  function showPage() {
    if (!workspace || signal.aborted) return;
    pageLifetime.abort();
    pageLifetime = new AbortController();
    const { page, subject } = getCurrentRoute();
    const context = { workspace, subject, title, actions, signal: AbortSignal.any([signal, pageLifetime.signal]) };
    const isLinkFocused = sidebar.contains(document.activeElement) && document.activeElement?.matches("a, input, select");
    actions.replaceChildren();
    for (const dialog of document.querySelectorAll("dialog")) dialog.close(); // Its action belongs to the previous page.
    setDrawerOpen(false);
    if (page === "session" && subject) setChildren(content, createSessionPage(context));
    else if (listPages().some((each) => each.page === page)) setChildren(content, PAGE_BUILDERS[page](context));
    else setChildren(content, createHomePage(context, createSession));
    if (!isLinkFocused) focusMain();
  }

  function showTitle() {
    const waiting = sessions.summaries.value?.reduce((sum, summary) => sum + summary.pendingInteractionCount, 0);
    const prefix = waiting ? `(${waiting}) Approval needed · ` : "";
    setText(heading, (heading.title = title.value));
    menu.classList.toggle("flagged", Boolean(waiting));
    document.title = `${prefix}${title.value} · Qwen Workspace`;
  }

  function openWorkspace() {
    openFailed = false;
    setChildren(content, createPlaceholder("spinner", "Opening the workspace"));
    connectToWorkspace().catch((error) => {
      openFailed = true;
      setChildren(content, createPlaceholder("alert", "The workspace did not open", formatError(error), createButton("", openWorkspace, "Try again")));
    });
  }

  title.subscribe(showTitle, signal);
  sessions.summaries.subscribe(showTitle, signal);
  connection.subscribe(({ state }) => state === "connected" && openFailed && openWorkspace(), signal);
  addEventListener("hashchange", showPage, { signal });
  addEventListener("keydown", (event) => event.key === "Escape" && setDrawerOpen(false), { signal });
  matchMedia("(width < 800px)").addEventListener("change", () => setDrawerOpen(false), { signal });
  sidebar.addEventListener("click", (event) => /** @type {Element} */ (event.target).closest("a") && setDrawerOpen(false));
  // The first poll is passive, so it reports that the workspace is asleep while the waking request
  // is pending.
  void sessions.pollSummaries(signal);
  openWorkspace();
  return root;
}

/**
 * Redirects to a session with a pending request, or else to the first open session.
 * @param {Context} context
 * @param {() => Promise<void>} createSession
 */
function createHomePage({ workspace, title, signal }, createSession) {
  title.value = "Sessions";
  workspace.sessions.summaries.subscribe((all = []) => {
    const first = all.find((summary) => summary.pendingInteractionCount > 0) ?? all.find((summary) => !summary.closed);
    if (first) location.replace(buildHref("session", first.sessionId));
  }, signal);
  if (!isDeveloper()) return createPlaceholder("message", "No open session", "A session appears here as soon as someone starts it.");
  const text = "Start one here, or in your editor: it appears in the list as soon as it begins.";
  return createPlaceholder("message", "No open session", text, createButton("primary", createSession, "Start a session"));
}
