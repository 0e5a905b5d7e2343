// Reads the agent's content blocks and tool calls.

/** The scheme of the URI under which the console embeds a file in a prompt. */
export const ATTACHMENT_SCHEME = "attachment:";

/** @param {agent.Content} content */
export function describeContent(content) {
  const uri = content.uri ?? content.resource?.uri;
  return content.name ?? (uri?.startsWith(ATTACHMENT_SCHEME) ? uri.slice(ATTACHMENT_SCHEME.length) : uri) ?? content.type;
}

/** @param {unknown} value */
export const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

// oxlint-disable-next-line no-control-regex -- ANSI color codes are stripped.
const ANSI_COLOR_CODES = /\u001b\[[\d;]*m/g;

/**
 * Returns the output of call as texts and diffs.
 * @param {agent.ToolCall} call
 */
export function listToolOutput(call) {
  return listRawOutput(call)
    .filter((part) => part && part !== call.rawInput?.plan)
    .map((part) => (typeof part === "string" ? part.replaceAll(ANSI_COLOR_CODES, "") : part));
}

/**
 * @param {agent.ToolCall} call
 * @returns {(string | agent.Diff)[]}
 */
function listRawOutput({ content, rawOutput }) {
  // Qwen Code's content for a command is written for the model, and includes instructions.
  if (rawOutput?.type === "shell_result") return [rawOutput.output, rawOutput.error || (rawOutput.exitCode ? `Exit status ${rawOutput.exitCode}` : "")];
  if (!content?.length) return [rawOutput && formatValue(rawOutput)];
  return content.map((part) => {
    if (part.type === "diff") return part;
    return part.type === "content" ? (part.content.text ?? `[${describeContent(part.content)}]`) : "";
  });
}
