package wire

import "net/http"

// The workspace's files.
var (
	ReadFile = defineOperation[ReadFileParams, File](Operation{
		Name: "readFile", Summary: "Read a text file, or a window of it",
		Method: "_qwen/file/read", Route: "GET /file", Features: []string{"workspace_file_read", "workspace_file_read_cursor"},
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	ReadFileBytes = defineOperation[ReadFileBytesParams, FileBytes](Operation{
		Name: "readFileBytes", Summary: "Read a range of any file",
		Method: "_qwen/file/read_bytes", Route: "GET /file/bytes", Features: []string{"workspace_file_bytes"},
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	StatFile = defineOperation[PathParams, FileStat](Operation{
		Name: "statFile", Summary: "Get a file's type, size and modification time",
		Method: "_qwen/file/stat", Route: "GET /stat",
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	ListDirectory = defineOperation[ListParams, Listing](Operation{
		Name: "listDirectory", Summary: "List a directory",
		Method: "_qwen/file/list", Route: "GET /list",
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	Glob = defineOperation[GlobParams, GlobResult](Operation{
		Name: "glob", Summary: "Find paths by pattern",
		Method: "_qwen/file/glob", Route: "GET /glob",
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	WriteFile = defineOperation[WriteFileParams, FileWritten](Operation{
		Name: "writeFile", Summary: "Create or replace a text file",
		Method: "_qwen/file/write", Route: "POST /file/write", Features: []string{"workspace_file_write"},
		Role: RoleDeveloper, Idempotency: NotIdempotent, Audit: []string{"path"},
	})
	EditFile = defineOperation[EditFileParams, FileEdited](Operation{
		Name: "editFile", Summary: "Replace one passage of a text file",
		Method: "_qwen/file/edit", Route: "POST /file/edit",
		Role: RoleDeveloper, Idempotency: NotIdempotent, Audit: []string{"path"},
	})
)

// What Qwen Code reads from the workspace and from its home.
var (
	GetMemory = defineOperation[None, Memory](Operation{
		Name: "memory", Summary: "List the memory files",
		Method: "_qwen/workspace/memory", Route: "GET /workspace/memory", Features: []string{"workspace_memory"}, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	WriteMemory = defineOperation[WriteMemoryParams, MemoryWritten](Operation{
		Name: "writeMemory", Summary: "Append to memory, or replace it",
		Method: "_qwen/workspace/memory/write", Route: "POST /workspace/memory", QwenOnly: true,
		Role: RoleDeveloper, Idempotency: NotIdempotent, Audit: []string{"scope"},
	})
	InitWorkspace = defineOperation[InitWorkspaceParams, WorkspaceInitialized](Operation{
		Name: "initWorkspace", Summary: "Create an empty memory file",
		Method: "_qwen/workspace/init", Route: "POST /workspace/init", Features: []string{"workspace_init"}, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: NotIdempotent, Audit: []string{"path"},
	})
	ListSubagents = defineOperation[None, SubagentList](Operation{
		Name: "listSubagents", Summary: "List subagents",
		Method: "_qwen/workspace/agents/list", Route: "GET /workspace/agents", Features: []string{"workspace_agents"}, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	CreateSubagent = defineOperation[CreateSubagentParams, SubagentSaved](Operation{
		Name: "createSubagent", Summary: "Create a subagent",
		Method: "_qwen/workspace/agents/create", Route: "POST /workspace/agents", Status: http.StatusCreated, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: NotIdempotent, Audit: []string{"name"},
	})
	GetSubagent = defineOperation[SubagentRef, Subagent](Operation{
		Name: "subagent", Summary: "Get a subagent with its system prompt",
		Method: "_qwen/workspace/agents/get", Route: "GET /workspace/agents/{agentType}", QwenOnly: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	UpdateSubagent = defineOperation[UpdateSubagentParams, SubagentSaved](Operation{
		Name: "updateSubagent", Summary: "Change a subagent, and keep the rest of its file",
		Method: "_qwen/workspace/agents/update", Route: "POST /workspace/agents/{agentType}", QwenOnly: true,
		Role: RoleDeveloper, Idempotency: NotIdempotent, Audit: []string{"agentType"},
	})
	DeleteSubagent = defineOperation[SubagentRef, None](Operation{
		Name: "deleteSubagent", Summary: "Delete a subagent",
		Method: "_qwen/workspace/agents/delete", Route: "DELETE /workspace/agents/{agentType}", Status: http.StatusNoContent, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: NotIdempotent, Audit: []string{"agentType"},
	})
	ToggleTool = defineOperation[ToggleToolParams, ToolToggled](Operation{
		Name: "toggleTool", Summary: "Enable or disable a tool for new sessions",
		Method: "_qwen/workspace/set_tool_enabled", Route: "POST /workspace/tools/{toolName}/enable",
		Features: []string{"workspace_tool_toggle"}, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: NotIdempotent, Audit: []string{"toolName", "enabled"},
	})
)

// The workspace's status. An Object is the agent's own answer.
var (
	GetMCP = defineOperation[None, Object](Operation{
		Name: "mcp", Summary: "List MCP servers and their budget",
		Method: "_qwen/workspace/mcp", Route: "GET /workspace/mcp", Features: []string{"workspace_mcp", "mcp_guardrails"}, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	GetMCPTools = defineOperation[MCPServerRef, Object](Operation{
		Name: "mcpTools", Summary: "List an MCP server's tools",
		Method: "_qwen/workspace/mcp/tools", Route: "GET /workspace/mcp/{serverName}/tools", QwenOnly: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	RestartMCP = defineOperation[RestartMCPParams, MCPRestart](Operation{
		Name: "restartMcp", Summary: "Restart an MCP server",
		Method: "_qwen/workspace/restart_mcp_server", Route: "POST /workspace/mcp/{serverName}/restart",
		Features: []string{"workspace_mcp_restart"}, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: NotIdempotent, Audit: []string{"serverName"},
	})
	GetTools = defineOperation[None, Object](Operation{
		Name: "tools", Summary: "List the agent's tools",
		Method: "_qwen/workspace/tools", Route: "GET /workspace/tools", QwenOnly: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	GetSkills = defineOperation[None, Object](Operation{
		Name: "skills", Summary: "List the agent's skills",
		Method: "_qwen/workspace/skills", Route: "GET /workspace/skills", Features: []string{"workspace_skills"}, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	GetProviders = defineOperation[None, Object](Operation{
		Name: "providers", Summary: "List model providers and their models",
		Method: "_qwen/workspace/providers", Route: "GET /workspace/providers", Features: []string{"workspace_providers"}, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	GetEnv = defineOperation[None, Diagnosis](Operation{
		Name: "env", Summary: "List the agent's environment variables, without their values",
		Method: "_qwen/workspace/env", Route: "GET /workspace/env", Features: []string{"workspace_env"},
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	GetSetup = defineOperation[SetupParams, SetupOutput](Operation{
		Name: "setup", Summary: "Read the status and the output of the setup commands",
		Method: "_qwen/workspace/setup", Route: "GET /workspace/setup", Features: []string{"workspace_setup"},
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	GetPreflight = defineOperation[None, Diagnosis](Operation{
		Name: "preflight", Summary: "Check that the agent has what it needs",
		Method: "_qwen/workspace/preflight", Route: "GET /workspace/preflight", Features: []string{"workspace_preflight"},
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
)

// Login by device flow.
var (
	GetAuthStatus = defineOperation[None, AuthStatus](Operation{
		Name: "authStatus", Summary: "List stored logins and those in progress",
		Method: "_qwen/workspace/auth/status", Route: "GET /workspace/auth/status", QwenOnly: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	StartDeviceFlow = defineOperation[StartDeviceFlowParams, DeviceFlowStarted](Operation{
		Name: "startDeviceFlow", Summary: "Start a login, or join the one in progress",
		Method: "_qwen/workspace/auth/device_flow/start", Route: "POST /workspace/auth/device-flow",
		Features: []string{"auth_device_flow"}, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: NotIdempotent,
	})
	GetDeviceFlow = defineOperation[DeviceFlowRef, DeviceFlow](Operation{
		Name: "deviceFlow", Summary: "Get a login's state",
		Method: "_qwen/workspace/auth/device_flow/get", Route: "GET /workspace/auth/device-flow/{id}", QwenOnly: true,
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	CancelDeviceFlow = defineOperation[DeviceFlowRef, None](Operation{
		Name: "cancelDeviceFlow", Summary: "Cancel a login",
		Method: "_qwen/workspace/auth/device_flow/cancel", Route: "DELETE /workspace/auth/device-flow/{id}",
		Status: http.StatusNoContent, QwenOnly: true,
		Role: RoleDeveloper, Idempotency: NotIdempotent,
	})
)
