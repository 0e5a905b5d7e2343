package bridge

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/checkpoint"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
	"qwenworkspace.dev/qwen-workspaces/internal/volume"
)

// checkpointVolumeDivisor limits the checkpoints to a fraction of their volume, since a compaction copies them.
const checkpointVolumeDivisor = 10

func (b *Bridge) newCheckpointManager() *checkpoint.Manager {
	options := &b.options
	stateDir, maxBytes := resolveDir(options.StateDir), options.MaxCheckpointBytes
	if totalBytes := volume.GetTotalBytes(stateDir); totalBytes > 0 {
		maxBytes = min(maxBytes, totalBytes/checkpointVolumeDivisor)
	}
	if err := ignoreStateDir(b.Dir(), stateDir); err != nil {
		options.Logger.Warn("Could not make git ignore the state directory", "error", err)
	}
	return checkpoint.NewManager(checkpoint.Config{
		Dir: filepath.Join(stateDir, "checkpoints"), WorkTree: b.Dir(), ExcludedDirs: b.listUnrecordedDirs(), ClonedRef: options.ClonedRef,
		MaxBytes: maxBytes, Publish: b.appendEvent, ReadLastEventTime: b.storage.logs.ReadLastWriteTime, Tasks: b.tasks, Logger: options.Logger,
	})
}

// ignoreStateDir keeps a state directory inside workTree out of every diff, pull and commit.
func ignoreStateDir(workTree, stateDir string) error {
	if !strings.HasPrefix(stateDir, workTree+string(filepath.Separator)) {
		return nil
	}
	return os.WriteFile(filepath.Join(stateDir, ".gitignore"), []byte("*\n"), 0o600)
}

// listUnrecordedDirs returns the directories that hold no work, even if they are inside the checkout.
func (b *Bridge) listUnrecordedDirs() []string {
	dirs := []string{resolveDir(b.options.StateDir)}
	if home := b.options.Workspace.Home; home != "" {
		dirs = append(dirs, resolveDir(home))
	}
	return dirs
}

// resolveDir returns dir as an absolute path and, if it exists, without symbolic links.
func resolveDir(dir string) string {
	dir, _ = filepath.Abs(dir) // It fails only if the current directory has been deleted.
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return dir
}

// appendEvent logs event in a session, open or closed.
func (b *Bridge) appendEvent(ctx context.Context, sessionID string, event wire.Event) error {
	log, release, err := b.manager.AcquireJournal(ctx, sessionID)
	if err != nil {
		return err
	}
	defer release()
	log.Append(event)
	return nil
}

// UndoTurn reverts the changes of a turn. It counts as a turn, so that neither sleep nor a planned stop interrupts it.
func (b *Bridge) UndoTurn(ctx context.Context, params *wire.UndoParams) (*wire.UndoResult, error) {
	if err := b.Activity.AdmitTurn(false); err != nil {
		return nil, err
	}
	defer b.Activity.EndTurn()
	return b.Checkpoints.Undo(ctx, params, checkpoint.Turn{Actor: wire.CallerFrom(ctx).Actor})
}

// WriteFile writes a file for a client. The change belongs to no turn.
func (b *Bridge) WriteFile(ctx context.Context, params *wire.WriteFileParams) (result *wire.FileWritten, err error) {
	err = b.Checkpoints.RunExternalEdit(ctx, func() (path string, err error) {
		if result, err = b.workspace.Files.Write(ctx, params); err != nil {
			return "", err
		}
		return result.Path, nil
	})
	return result, err
}

// EditFile edits a file for a client. The change belongs to no turn.
func (b *Bridge) EditFile(ctx context.Context, params *wire.EditFileParams) (result *wire.FileEdited, err error) {
	err = b.Checkpoints.RunExternalEdit(ctx, func() (path string, err error) {
		if result, err = b.workspace.Files.Edit(ctx, params); err != nil {
			return "", err
		}
		return result.Path, nil
	})
	return result, err
}

// newCheckpointHooks returns the hooks that record the working tree around each turn, and that offer /undo.
func newCheckpointHooks(manager *checkpoint.Manager, auditLog *audit.Log) turn.Hooks {
	isAvailable := func() bool { return manager.CheckAvailable() == nil }
	identifyTurn := func(info turn.Info) checkpoint.Turn {
		return checkpoint.Turn{SessionID: info.SessionID, PromptID: info.PromptID, Actor: info.Actor}
	}
	return turn.Hooks{
		Before: turn.Step{
			IsNeeded: func(turn.Info) bool { return isAvailable() },
			Run: func(ctx context.Context, info turn.Info) error {
				return syncutil.WaitForClose(ctx, manager.BeginTurn(ctx, identifyTurn(info)))
			},
		},
		OnStart: func(info turn.Info) {
			// A turn that the agent starts cannot wait. Its checkpoint runs while the model responds.
			if info.Prompt == nil && isAvailable() {
				manager.BeginTurn(context.Background(), identifyTurn(info))
			}
		},
		OnEnd: func(info turn.Info, _ *wire.TurnEnd) { manager.MarkTurnEnded(identifyTurn(info)) },
		After: turn.Step{
			IsNeeded: func(info turn.Info) bool { return manager.HasBegun(identifyTurn(info)) },
			Run: func(ctx context.Context, info turn.Info) error {
				manager.FinishTurn(ctx, identifyTurn(info))
				return nil
			},
		},
		Commands: []turn.Command{{
			Name: "undo", Description: "Revert the file changes of the last turn, and keep all other edits",
			InputHint: checkpoint.UndoCommandSyntax, IsAdvertised: isAvailable,
			Run: func(ctx context.Context, info turn.Info, args []string) (string, error) {
				details := new(audit.Details)
				details.Add("session", info.SessionID)
				details.Add("promptId", info.PromptID)
				reply, err := manager.RunUndoCommand(audit.WithDetails(ctx, details), identifyTurn(info), args)
				sender := wire.Caller{Actor: info.Actor, Role: wire.Prompt.Role}
				auditLog.Write(audit.Record{Caller: sender, Action: wire.Undo.Name, Details: details.Snapshot()}.WithResult(err))
				return reply, err
			},
		}},
	}
}
