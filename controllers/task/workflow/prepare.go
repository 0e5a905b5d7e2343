package workflow

import (
	"context"
	"fmt"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
)

// branchConflictExitCode is not a status of git or of the shell.
const branchConflictExitCode = 42

// Prepare creates the task's session, and returns nil or the failure. Run never creates
// the session, so that it cannot repeat the prompt after the session was deleted.
func Prepare(ctx context.Context, spec *Spec, locate Locator) *Result {
	d := &daemon{locate: locate}
	defer d.closeClient()
	// The push would find the conflict too, but only after the agent has had the chance to force-push.
	command, err := d.runCommand(ctx, wire.RunCommandParams{CommandID: "task-" + spec.SessionID + "-branch", Command: buildBranchScript(spec.Branch)}, func() {})
	if command.ExitCode != nil && *command.ExitCode == branchConflictExitCode {
		return NewFailure(v1alpha1.ReasonBranchConflict,
			"Branch %q exists and has other commits. Choose another branch, or set workspace.git.ref to it to continue it.", spec.Branch)
	}
	if err == nil {
		_, err = d.callOperation(ctx, wire.CreateSession, wire.CreateSessionParams{SessionID: spec.SessionID, Scope: wire.ScopeThread})
	}
	if err != nil && !wire.HasCode(err, wire.CodeSessionIDConflict) {
		return NewFailure(v1alpha1.ReasonAgentFailed, "The session cannot start: %v", err)
	}
	return nil
}

// buildBranchScript returns a script that exits with branchConflictExitCode
// if the clone has found branch with commits that HEAD does not contain.
func buildBranchScript(branch string) string {
	return fmt.Sprintf(`! git show-ref --verify --quiet %[1]s || git merge-base --is-ancestor %[1]s HEAD || exit %[2]d`,
		process.ShellQuote("refs/remotes/origin/"+branch), branchConflictExitCode)
}
