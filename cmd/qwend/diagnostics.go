package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent/qwen"
	"qwenworkspace.dev/qwen-workspaces/bridge/diagnostics"
	"qwenworkspace.dev/qwen-workspaces/daemon"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
)

// newBridge returns a bridge whose turns report the failures that the agent
// does not. The goroutines that it starts for them end with ctx.
func (f *agentFlags) newBridge(ctx context.Context, options bridge.Options, launcher *qwen.Launcher) (*bridge.Bridge, error) {
	if launcher.IsQwenCode() {
		checker := diagnostics.NewReadinessChecker(launcher.BuildWorkspaceAdapter(), options.Logger)
		options.Hooks, options.OnSessionClose = append(options.Hooks, checker.BuildHooks()), checker.RemoveSession
	}
	monitor := diagnostics.NewOOMMonitor(process.NewOOMKillCounter(os.DirFS("/")))
	options.Hooks = append(options.Hooks, diagnostics.BuildContextWindowHooks(f.settings.ContextWindow), monitor.BuildHooks())
	options.GetLastOOMKill = monitor.LastKill

	b, err := bridge.New(options)
	if err != nil {
		return nil, err
	}
	go monitor.PollCounter(ctx, b.PublishNoticeToAll)
	if f.oomKillFile == "" {
		return b, nil
	}
	err = daemon.WatchFile(ctx, f.oomKillFile, options.Logger, func(content string) error {
		if content == "" {
			return nil
		}
		// An invalid time is only logged, since it must not keep the daemon from starting.
		if killTime, err := time.Parse(time.RFC3339, content); err != nil {
			options.Logger.Error("The content of --oom-kill-file is not an RFC 3339 time", "error", err)
		} else {
			monitor.RecordContainerKill(killTime, b.PublishNoticeToAll)
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("--oom-kill-file: %w", err), b.Close(ctx))
	}
	return b, nil
}
