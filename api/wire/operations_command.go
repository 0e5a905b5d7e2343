package wire

// Shell commands.
var (
	RunCommand = defineOperation[RunCommandParams, Command](Operation{
		Name: "runCommand", Summary: "Start a shell command in the checkout, or join the one with the same id",
		Method: "_qwen/workspace/commands/run", Route: "POST /workspace/commands", Features: []string{"workspace_commands"},
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"commandId", "command", "state"}, AuditAtStart: true,
	})
	GetCommand = defineOperation[GetCommandParams, Command](Operation{
		Name: "command", Summary: "Get a command's state and the end of its output",
		Method: "_qwen/workspace/commands/get", Route: "GET /workspace/commands/{commandId}",
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	CancelCommand = defineOperation[CommandRef, Command](Operation{
		Name: "cancelCommand", Summary: "Kill a command with its descendants, and return its final state",
		Method: "_qwen/workspace/commands/cancel", Route: "POST /workspace/commands/{commandId}/cancel",
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"commandId"},
	})
)
