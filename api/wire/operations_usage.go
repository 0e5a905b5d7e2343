package wire

// GetUsage reports the tokens that the workspace has used.
var GetUsage = defineOperation[UsageParams, UsageReport](Operation{
	Name: "usage", Summary: "Get the tokens used by day and by user, and today's against the budget",
	Method: "_qwen/workspace/usage", Route: "GET /workspace/usage", Features: []string{"workspace_usage"},
	Role: RoleViewer, Idempotency: Idempotent,
})
