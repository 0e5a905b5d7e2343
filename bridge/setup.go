package bridge

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/setup"
)

// The codes of the notices about the setup commands.
const (
	noticeSetupRunning = "setup_running"
	noticeSetupFailed  = "setup_failed"
)

// startSetup runs the setup commands with the agent's directory and environment.
// onFinish is called before the status becomes final.
func startSetup(options *Options, onFinish func()) *setup.Runner {
	config := options.Setup
	config.Dir, config.Env, config.StateDir = options.Workspace.Dir, options.Workspace.Env, options.StateDir
	config.OnFinish, config.Log = onFinish, options.Logger
	return setup.Start(config)
}

// setupGate delays prompts until the setup commands have finished. After a
// failure it lets prompts run, since the agent may help to fix the cause.
type setupGate struct {
	runner *setup.Runner
	// notifiedSessions holds the IDs of the sessions that have been notified of the failure.
	notifiedSessions sync.Map
}

func newSetupHooks(runner *setup.Runner) turn.Hooks {
	gate := &setupGate{runner: runner}
	return turn.Hooks{Before: turn.Step{IsNeeded: gate.isNeeded, Run: gate.waitForSetup}}
}

func (g *setupGate) isNeeded(info turn.Info) bool {
	state := g.runner.Status().State
	if state == wire.SetupFailed {
		_, isNotified := g.notifiedSessions.Load(info.SessionID)
		return !isNotified
	}
	return state == wire.SetupRunning
}

func (g *setupGate) waitForSetup(ctx context.Context, info turn.Info) error {
	if status := g.runner.Status(); status.State == wire.SetupRunning {
		info.Notify(wire.Notice{
			Level: wire.NoticeInfo, Source: wire.NoticeSourceSetup, Code: noticeSetupRunning,
			Message: fmt.Sprintf("Waiting for setup.%s to finish.", status.Step),
		})
	}
	status, err := g.runner.Wait(ctx)
	if status.State == wire.SetupFailed {
		g.notifiedSessions.Store(info.SessionID, true)
		info.Notify(wire.Notice{
			Level: wire.NoticeWarning, Source: wire.NoticeSourceSetup, Code: noticeSetupFailed,
			Message: strings.TrimSpace(fmt.Sprintf("The workspace may be incomplete: %s.\n%s", status.Error, status.LastLines)),
		})
	}
	return err
}
