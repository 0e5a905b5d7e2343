package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/shell"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
)

// The causes of a command's cancellation, apart from the daemon's shutdown.
var (
	errCancelled = errors.New("a client cancelled it")
	errTimedOut  = errors.New("it exceeded its timeout")
)

// execution is a command of this daemon process.
type execution struct {
	id, scriptHash string
	startedAt      time.Time
	output         shell.Tail
	cancel         context.CancelCauseFunc
	// startTree and endTree are set only if recordsTrees is true.
	recordsTrees       bool
	startTree, endTree string
	// finished is closed once result is set.
	finished chan struct{}
	result   wire.Command
}

// runScript returns the final state of the command.
func (e *execution) runScript(ctx context.Context, config *Config, script string) wire.Command {
	exitCode, err := e.waitForExit(ctx, config, script)
	result := e.buildResult(wire.CommandSucceeded)
	result.ExitCode = exitCode
	switch {
	case err == nil:
		result.StartTree, result.EndTree = e.startTree, e.endTree
		return result
	case errors.Is(err, errCancelled):
		result.State = wire.CommandCancelled
	case errors.Is(err, errTimedOut):
		result.State = wire.CommandTimedOut
	case errors.Is(err, context.Canceled):
		return e.buildInterruptedResult()
	default:
		result.State = wire.CommandFailed
	}
	result.Error = "the command " + err.Error()
	return result
}

// waitForExit returns an error whose text continues a sentence about the command.
func (e *execution) waitForExit(ctx context.Context, config *Config, script string) (exitCode *int, err error) {
	if config.WaitForSetup(ctx); ctx.Err() != nil {
		return nil, fmt.Errorf("did not start: %w", context.Cause(ctx))
	}
	if e.startTree, err = e.computeTree(ctx, config); err != nil {
		return nil, fmt.Errorf("did not start: %w", err)
	}
	if exitCode, err = e.runShell(ctx, config, script); err != nil {
		return exitCode, err
	}
	if e.endTree, err = e.computeTree(ctx, config); err != nil {
		return exitCode, fmt.Errorf("has no result: %w", err)
	}
	return exitCode, nil
}

// computeTree returns "" unless e.recordsTrees is true.
func (e *execution) computeTree(ctx context.Context, config *Config) (string, error) {
	if !e.recordsTrees {
		return "", nil
	}
	tree, err := config.ComputeTree(ctx)
	if err != nil {
		return "", fmt.Errorf("recording the checkout's tree: %w", cmp.Or(context.Cause(ctx), err))
	}
	return tree, nil
}

// runShell returns after it has killed the script's remaining processes.
func (e *execution) runShell(ctx context.Context, config *Config, script string) (exitCode *int, err error) {
	started, err := shell.Start(script, config.Dir, config.Env, func(line string, isBackground bool) {
		if !isBackground {
			_, _ = io.WriteString(&e.output, line) // A Tail never fails.
		}
	})
	if err != nil {
		return nil, fmt.Errorf("did not start: %w", err)
	}
	defer started.Kill()
	started.Process().RaiseOOMScore(process.OOMPriorityCommand)
	err = started.Wait(ctx)
	if status := started.Process().Status(); status.Exited() {
		exitCode = new(status.ExitStatus())
	}
	return exitCode, err
}

func (e *execution) buildResult(state wire.CommandState) wire.Command {
	result := wire.Command{CommandID: e.id, State: state, DurationMs: time.Since(e.startedAt).Milliseconds()}
	result.Output, result.Truncated = e.output.GetText()
	return result
}

func (e *execution) buildInterruptedResult() wire.Command {
	result := e.buildResult(wire.CommandInterrupted)
	result.Error = "the daemon stopped before the command ended"
	return result
}

// waitForResult returns the command's state once it is final, or after timeout.
func (e *execution) waitForResult(ctx context.Context, timeout time.Duration) (*wire.Command, error) {
	select {
	case <-e.finished:
	case <-time.After(timeout):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case <-e.finished:
		return &e.result, nil
	default:
		return new(e.buildResult(wire.CommandRunning)), nil
	}
}
