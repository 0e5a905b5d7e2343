// The status page: versions, model, preflight checks, MCP servers and skills.

import { callApi, hasCode } from "../api/http.js";
import { buildSessionPath } from "../api/sessions.js";
import { formatQuantity } from "../model/format.js";
import { setChildren, createElement } from "./dom.js";
import { createButton, createNote, createSection, formatError, capitalizeText } from "./widgets.js";

/** @typedef {{name: string, text?: string, status?: string}} Row */

/** @type {{heading: string, path: string, none: string, listRows: (answer: any, context: import("./shell.js").Context) => Row[] | Promise<Row[]>}[]} */
const SECTIONS = [
  {
    heading: "Workspace",
    path: "capabilities",
    none: "",
    listRows: (/** @type {wire.Capabilities} */ daemon) => [
      { name: "Directory", text: daemon.workspaceCwd },
      { name: "Daemon", text: daemon.daemonVersion },
      { name: "Qwen Code", text: daemon.qwenCodeVersion },
      { name: "Permission policy", text: daemon.policy.permission },
    ].filter((row) => row.text),
  },
  {
    heading: "Model",
    path: "workspace/providers",
    none: "No model is configured.",
    async listRows({ current = {}, providers = [] }, context) {
      /** @type {{modelId: string, name: string, isCurrent: boolean, contextLimit?: number}[]} */
      const models = providers.flatMap((/** @type {any} */ provider) => provider.models);
      const model = models.find(({ isCurrent }) => isCurrent);
      const sessionModel = await fetchSessionModel(context);
      const formatModel = (/** @type {{name: string, contextLimit?: number}} */ { name, contextLimit }) => (contextLimit ? `${name} · context of ${formatQuantity(contextLimit, "token")}` : name);
      return [
        { name: "Last viewed session", text: sessionModel && formatModel({ ...models.find(({ modelId }) => modelId === sessionModel.modelId), ...sessionModel }) },
        { name: "New sessions", text: model ? formatModel(model) : current.modelId },
        { name: "Provider", text: current.authType },
      ].filter((row) => row.text);
    },
  },
  {
    heading: "Preflight",
    path: "workspace/preflight",
    none: "There is nothing to check.",
    listRows: (/** @type {wire.Diagnosis} */ { cells, errors = [] }) => {
      // Qwen Code lists the check "egress", but does not implement it.
      return [...errors, ...cells].filter(({ kind, status }) => kind !== "egress" || status !== "not_started").map((cell) => buildRow(cell, formatDetail(cell)));
    },
  },
  {
    heading: "MCP servers",
    path: "workspace/mcp",
    none: "No MCP server is configured.",
    listRows: ({ servers = [] }) => servers.map((/** @type {agent.StatusCell} */ cell) => buildRow(cell, [cell.transport, cell.mcpStatus].join(" · "))),
  },
  {
    heading: "Skills",
    path: "workspace/skills",
    none: "No skill is installed.",
    listRows: ({ skills = [] }) => skills.map((/** @type {agent.StatusCell} */ cell) => buildRow(cell, cell.description)),
  },
];

/** @type {Record<string, string>} */
const LABELS = {
  ok: "OK", npm: "npm", node_version: "Node.js", cli_entry: "Agent", workspace_dir: "Directory", auth: "Credentials", mcp_discovery: "MCP servers", tool_registry: "Tools",
};

/**
 * Returns the model of the session that the user viewed last, or undefined if there is none.
 * @param {import("./shell.js").Context} context
 */
async function fetchSessionModel({ workspace, signal }) {
  const sessionId = workspace.lastSessionId;
  if (!sessionId) return undefined;
  const { state } = await callApi("GET", `${buildSessionPath(sessionId)}/context`, { signal }).catch(() => ({})); // It may be closed or deleted.
  /** @type {wire.Models | undefined} */
  const models = state?.models;
  return models && (models.availableModels.find(({ modelId }) => modelId === models.currentModelId) ?? { modelId: "", name: models.currentModelId });
}

/** @param {string} word */
const formatLabel = (word) => LABELS[word] ?? capitalizeText(word.replaceAll("_", " "));

/** @param {agent.StatusCell} cell */
function formatDetail({ detail = {} }) {
  const { version, path, hasToken, connected, total, count } = detail;
  if (hasToken !== undefined) return hasToken ? "The agent has a credential for the model." : "The agent has no credential for the model.";
  if (total !== undefined) return total ? `${connected} of ${total} connected` : "None is configured.";
  return count === undefined ? [version, path].filter(Boolean).join(" · ") : `${count} available`;
}

/**
 * @param {agent.StatusCell} cell
 * @param {string} [text] The text to show if the cell has no error or hint.
 * @returns {Row}
 */
function buildRow({ name, kind, status, error, hint }, text) {
  return { name: name ?? formatLabel(kind), status, text: [error, hint].filter(Boolean).join(" ") || text };
}

/** @param {Row[]} rows */
function createTable(rows) {
  const createRow = (/** @type {Row} */ { name, text, status }) => {
    const state = status && createElement("dd", { class: "badge", "data-status": status }, formatLabel(status));
    return createElement("div", {}, createElement("dt", {}, name), createElement("dd", { class: "muted", title: text }, text && formatError(text)), state);
  };
  return createElement("dl", { class: "facts" }, rows.map(createRow));
}

/** @param {import("./shell.js").Context} context */
export function createStatusPage(context) {
  const { title, actions, signal } = context;
  title.value = "Status";
  const sections = SECTIONS.map((section) => ({ ...section, panel: createElement("div", {}, createNote("Loading…")) }));

  /** @param {(typeof sections)[number]} section */
  async function loadSection({ path, none, listRows, panel }) {
    try {
      const found = await listRows(await callApi("GET", path, { signal }), context);
      setChildren(panel, found.length > 0 ? createTable(found) : createNote(none));
    } catch (error) {
      setChildren(panel, createNote(hasCode(error, "not_supported") ? "This agent does not report it." : formatError(error)));
    }
  }

  const refreshSections = () => Promise.all(sections.map(loadSection));
  actions.append(createButton("quiet", refreshSections, "Refresh"));
  void refreshSections();
  const column = createElement("div", { class: "column" }, sections.map(({ heading, panel }) => createSection(heading, panel)));
  return createElement("div", { class: "page", tabindex: 0, role: "region", "aria-label": "Status" }, column);
}
