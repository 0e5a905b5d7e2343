package wire

// Reviewing and undoing changes to the working tree.
var (
	ListTurnChanges = defineOperation[ListTurnChangesParams, TurnChangesList](Operation{
		Name: "listTurnChanges", Summary: "List the turns that changed files, newest first",
		Method: "_qwen/workspace/turns/list", Route: "GET /workspace/turns", Features: []string{"turn_changes"},
		Role: RoleViewer, Idempotency: Idempotent,
	})
	GetTurnDiff = defineOperation[TurnDiffParams, Diff](Operation{
		Name: "turnDiff", Summary: "Get the diff of a turn",
		Method: "_qwen/workspace/turns/diff", Route: "GET /workspace/turns/diff",
		Role: RoleViewer, Idempotency: Idempotent,
	})
	GetWorkspaceDiff = defineOperation[DiffParams, Diff](Operation{
		Name: "workspaceDiff", Summary: "Get the diff from the cloned commit to the working tree",
		Method: "_qwen/workspace/diff", Route: "GET /workspace/diff", Features: []string{"workspace_diff"},
		Role: RoleViewer, Idempotency: Idempotent,
	})
	Undo = defineOperation[UndoParams, UndoResult](Operation{
		Name: "undo", Summary: "Revert the changes of a turn, and keep all other edits",
		Method: "_qwen/workspace/undo", Route: "POST /workspace/undo", Features: []string{"undo"},
		Role: RoleDeveloper, Idempotency: NotIdempotent, Audit: []string{"undoes", "dryRun", "force", "fileCount"},
	})
)
