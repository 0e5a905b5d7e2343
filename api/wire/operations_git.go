package wire

// The checkout as a whole.
var (
	ExportChanges = defineOperation[ExportParams, Export](Operation{
		Name: "exportChanges", Summary: "Export the checkout's changes, for `kubectl qwen diff` and `pull`",
		Method: "_qwen/workspace/export", Route: "GET /workspace/export", Features: []string{"workspace_export"},
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	GetExportSource = defineOperation[None, ExportSource](Operation{
		Name: "exportSource", Summary: "Get an id that distinguishes this workspace from an earlier one at the same URL",
		Method: "_qwen/workspace/export/source", Route: "GET /workspace/export/source",
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	Push = defineOperation[PushParams, PushResult](Operation{
		Name: "push", Summary: "Commit the checkout's changes and push them to a branch of origin",
		Method: "_qwen/workspace/push", Route: "POST /workspace/push", Features: []string{"workspace_push"},
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"branch", "commit"},
	})
	GetPushStatus = defineOperation[None, PushStatus](Operation{
		Name: "pushStatus", Summary: "Report whether the checkout has work that is not pushed",
		Method: "_qwen/workspace/push/status", Route: "GET /workspace/push",
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
)
