// The agent's JSON that the console reads. The daemon forwards it unchecked, so
// the OpenAPI document, from which wire.d.ts is generated, does not describe it.

declare namespace agent {
  interface Content {
    type: string;
    text?: string;
    name?: string;
    uri?: string;
    mimeType?: string;
    data?: string;
    resource?: { uri: string; mimeType?: string; text?: string };
  }

  interface Command {
    name: string;
    description?: string;
  }

  interface Diff {
    type: "diff";
    path: string;
    oldText?: string | null;
    newText: string;
  }

  interface ToolCall {
    toolCallId: string;
    title?: string;
    kind?: string;
    status?: string;
    content?: (Diff | { type: "content"; content: Content } | { type: "terminal" })[];
    rawInput?: any;
    rawOutput?: any;
    _meta?: { parentToolCallId?: string };
  }

  interface PlanEntry {
    content: string;
    status: string;
  }

  /** An item of one of the agent's status reports. */
  interface StatusCell extends wire.Cell {
    name?: string;
    description?: string;
    transport?: string;
    mcpStatus?: string;
    detail?: Record<string, unknown>;
  }
}
