// Package commands runs clients' shell commands, each at most once for its id.
//
// Before a command starts, it is recorded as interrupted; its end replaces that
// record. So a daemon that dies leaves the right result, and no retry runs the
// command again. A command does not depend on the connection that started it.
package commands

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/shell"
)

const (
	maxRunningCount = 16
	// maxScriptBytes is below Linux's limit of 128 KiB for one argument.
	maxScriptBytes = 64 << 10
	defaultTimeout = time.Hour
	maxTimeout     = 30 * 24 * time.Hour
	// maxWait is below the idle timeout of common ingress controllers.
	maxWait = 30 * time.Second
)

// Config configures a Runner. All fields are required.
type Config struct {
	// Dir and Env are the working directory and the environment of the commands.
	Dir string
	Env []string
	// RecordDir stores the results.
	RecordDir string
	// StartJob calls run in a new goroutine, with a context that ends at shutdown, unless the daemon is stopping.
	StartJob func(run func(context.Context)) error
	// WaitForSetup blocks until the setup commands have finished or its context ends.
	WaitForSetup func(context.Context)
	// ComputeTree returns the id of the git tree of the files in Dir.
	ComputeTree func(context.Context) (string, error)
	Log         *slog.Logger
}

// Runner implements the command operations.
type Runner struct {
	config Config
	store  store

	// mu makes the lookup and the start of a command atomic.
	mu sync.Mutex
	// executions holds the commands whose results are not in store.
	executions   map[string]*execution
	runningCount int
}

// NewRunner returns a Runner. It does no I/O.
func NewRunner(config Config) *Runner {
	return &Runner{config: config, store: store{dir: config.RecordDir}, executions: map[string]*execution{}}
}

// Run starts the command unless its id is known, and returns its state.
func (r *Runner) Run(ctx context.Context, params *wire.RunCommandParams) (*wire.Command, error) {
	if err := validateParams(params); err != nil {
		return nil, err
	}
	command, err := r.findOrStartCommand(params)
	if err != nil {
		return nil, err
	}
	if command.scriptHash != hashText(params.Command) {
		return nil, wire.Errorf(wire.CodeIdempotencyKeyConflict, "commandId %q identifies a different command", params.CommandID)
	}
	return command.waitForResult(ctx, clampWait(params.WaitMs))
}

// Get returns the state of a command.
func (r *Runner) Get(ctx context.Context, params *wire.GetCommandParams) (*wire.Command, error) {
	command, err := r.requireCommand(params.CommandID)
	if err != nil {
		return nil, err
	}
	return command.waitForResult(ctx, clampWait(params.WaitMs))
}

// Cancel kills a command if it is running, and returns its final state.
func (r *Runner) Cancel(ctx context.Context, ref *wire.CommandRef) (*wire.Command, error) {
	command, err := r.requireCommand(ref.CommandID)
	if err != nil {
		return nil, err
	}
	command.cancel(errCancelled)
	return command.waitForResult(ctx, maxWait)
}

func validateParams(params *wire.RunCommandParams) error {
	switch {
	case params.CommandID == "", strings.TrimSpace(params.Command) == "":
		return wire.Errorf(wire.CodeInvalidParams, "commandId and command must not be empty")
	case strings.Trim(params.CommandID, ".") == "": // A proxy would resolve it as a segment of the URL's path.
		return wire.Errorf(wire.CodeInvalidParams, "commandId must not consist only of periods")
	case len(params.Command) > maxScriptBytes || strings.Contains(params.Command, "\x00"):
		return wire.Errorf(wire.CodeInvalidParams, "command must have at most %d bytes and no NUL character", maxScriptBytes)
	case params.TimeoutMs < 0 || params.TimeoutMs > maxTimeout.Milliseconds():
		return wire.Errorf(wire.CodeInvalidParams, "timeoutMs must be between 0 and %d", maxTimeout.Milliseconds())
	}
	return wire.ValidateID(wire.CodeInvalidParams, "commandId", params.CommandID)
}

func clampWait(waitMs int64) time.Duration {
	return time.Duration(min(max(waitMs, 0), maxWait.Milliseconds())) * time.Millisecond
}

func (r *Runner) requireCommand(id string) (*execution, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	command, err := r.findCommandLocked(id)
	if command == nil && err == nil {
		err = wire.Errorf(wire.CodeCommandNotFound, "there is no command %.128q among the last %d", id, maxRecordCount)
	}
	return command, err
}

// findCommandLocked returns nil if id is unknown.
func (r *Runner) findCommandLocked(id string) (*execution, error) {
	if command := r.executions[id]; command != nil {
		return command, nil
	}
	stored, err := r.store.readRecord(id)
	if stored == nil {
		return nil, err
	}
	command := &execution{scriptHash: stored.ScriptSHA256, result: stored.Result, cancel: func(error) {}, finished: make(chan struct{})}
	close(command.finished)
	return command, nil
}

func (r *Runner) findOrStartCommand(params *wire.RunCommandParams) (*execution, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if command, err := r.findCommandLocked(params.CommandID); command != nil || err != nil {
		return command, err
	}
	if r.runningCount >= maxRunningCount {
		return nil, wire.Errorf(wire.CodeCommandLimit, "%d commands are running, which is the limit", maxRunningCount)
	}
	command := &execution{
		id: params.CommandID, scriptHash: hashText(params.Command), startedAt: time.Now(), recordsTrees: params.RecordTrees,
		output: shell.Tail{MaxBytes: wire.MaxCommandOutputBytes}, finished: make(chan struct{}),
	}
	script, timeout := params.Command, cmp.Or(time.Duration(params.TimeoutMs)*time.Millisecond, defaultTimeout)
	// The job writes the first record, so that a command that the daemon rejects leaves none.
	recorded := make(chan error)
	err := r.config.StartJob(func(ctx context.Context) {
		ctx, command.cancel = context.WithCancelCause(ctx)
		defer command.cancel(nil)
		ctx, stop := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w (%s)", errTimedOut, timeout))
		defer stop()
		err := r.store.writeRecord(command.scriptHash, command.buildInterruptedResult())
		if recorded <- err; err == nil {
			r.finishCommand(command, command.runScript(ctx, &r.config, script))
		}
	})
	if err != nil {
		return nil, err
	}
	if err := <-recorded; err != nil {
		return nil, fmt.Errorf("the command did not start, because it cannot be recorded: %w", err)
	}
	r.executions[command.id] = command
	r.runningCount++
	return command, nil
}

func (r *Runner) finishCommand(command *execution, result wire.Command) {
	err := r.store.writeRecord(command.scriptHash, result)
	r.store.removeOldestRecords()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runningCount--; err == nil {
		delete(r.executions, command.id)
	} else {
		r.config.Log.Warn("Cannot record the result of a command, so it is lost at the next start", "commandId", command.id, "error", err)
	}
	command.result = result
	close(command.finished)
}
