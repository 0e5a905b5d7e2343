// Routes, stored in the URL fragment as #/PAGE?at=SUBJECT.

import { isDeveloper } from "../api/identity.js";

/** @type {{page: string, label: string, icon: import("./icons.js").IconName, needsDeveloper?: boolean}[]} */
const PAGES = [
  { page: "changes", label: "Changes", icon: "diff" },
  { page: "files", label: "Files", icon: "directory", needsDeveloper: true },
  { page: "usage", label: "Usage", icon: "chart" },
  { page: "status", label: "Status", icon: "pulse", needsDeveloper: true },
];

/** Returns the pages, apart from sessions, that the user's role can open. */
export const listPages = () => PAGES.filter(({ needsDeveloper }) => !needsDeveloper || isDeveloper());

/**
 * @param {string} page
 * @param {string} [subject] A session's id, or a path.
 */
export const buildHref = (page, subject) => `#/${page}${subject ? `?${new URLSearchParams({ at: subject })}` : ""}`;

export function getCurrentRoute() {
  const [page, query] = location.hash.slice("#/".length).split("?");
  return { page, subject: new URLSearchParams(query).get("at") ?? "" };
}
