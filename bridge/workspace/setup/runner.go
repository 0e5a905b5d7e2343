// Package setup runs the commands that prepare a workspace for its agent.
//
// OnCreate runs until it has succeeded once for its current text. OnStart runs
// after it, once per daemon process. A command has finished when its shell
// exits; processes that it leaves in the background run until Close.
package setup

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/shell"
)

// The values of wire.SetupStatus.Step.
const (
	stepOnCreate = "onCreate"
	stepOnStart  = "onStart"
)

// maxOutputWait limits how long ReadOutput blocks. It is below the idle timeout of common ingress controllers.
const maxOutputWait = 10 * time.Second

// Config describes the setup commands.
type Config struct {
	// OnCreate and OnStart are scripts for `sh -c`. Either may be empty.
	OnCreate, OnStart string
	// Timeout limits each command; 0 means no limit.
	Timeout time.Duration
	// Dir and Env are the working directory and the environment of the commands.
	Dir string
	Env []string
	// StateDir is where the success of OnCreate is recorded.
	StateDir string
	// WaitForNetwork, if not nil, blocks until the commands can reach the git server.
	WaitForNetwork func(context.Context) error
	// OnFinish, if not nil, is called after the last command, before the status becomes final.
	OnFinish func()
	Log      *slog.Logger
}

// Runner runs the commands of one Config, and holds their status and output.
type Runner struct {
	config Config
	output *outputBuffer
	cancel context.CancelFunc
	// finished is closed once the status is final.
	finished chan struct{}
	// commands counts the commands whose processes may still be running.
	commands sync.WaitGroup

	mu     sync.Mutex
	status wire.SetupStatus
}

type step struct{ name, script string }

// Start runs the pending commands in the background. The caller must call Close.
func Start(config Config) *Runner {
	ctx, cancel := context.WithCancel(context.Background())
	r := &Runner{config: config, output: newOutputBuffer(), cancel: cancel, finished: make(chan struct{})}
	steps := listPendingSteps(config)
	switch {
	case config.OnCreate == "" && config.OnStart == "":
		r.finishRun(wire.SetupStatus{State: wire.SetupNone})
	case len(steps) == 0:
		r.finishRun(wire.SetupStatus{State: wire.SetupSucceeded})
	default:
		r.setStatus(wire.SetupStatus{State: wire.SetupRunning, Step: steps[0].name})
		go func() { r.finishRun(r.runSteps(ctx, steps)) }()
	}
	return r
}

func listPendingSteps(config Config) []step {
	var steps []step
	if script := shell.NormalizeScript(config.OnCreate); script != "" && !hasSuccessRecord(config.StateDir, script) {
		steps = append(steps, step{stepOnCreate, script})
	}
	if script := shell.NormalizeScript(config.OnStart); script != "" {
		steps = append(steps, step{stepOnStart, script})
	}
	return steps
}

// Status returns the current status. It does no I/O.
func (r *Runner) Status() wire.SetupStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

// Wait blocks until the commands have finished, and returns their status. The error is that of ctx.
func (r *Runner) Wait(ctx context.Context) (wire.SetupStatus, error) {
	select {
	case <-r.finished:
		return r.Status(), nil
	case <-ctx.Done():
		return wire.SetupStatus{}, ctx.Err()
	}
}

// ReadOutput returns the status and the output from params.Offset. While a command
// is running and has no new output, it blocks for at most maxOutputWait.
func (r *Runner) ReadOutput(ctx context.Context, params *wire.SetupParams) (*wire.SetupOutput, error) {
	select {
	case <-r.output.watchOffset(params.Offset):
	case <-r.finished:
	case <-time.After(maxOutputWait):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// Read the status first, so that a final status comes with the commands' complete output.
	result := &wire.SetupOutput{SetupStatus: r.Status()}
	result.Output, result.NextOffset = r.output.readFrom(params.Offset)
	return result, nil
}

// Close kills the running command and all background processes, and waits until they have exited.
func (r *Runner) Close() {
	r.cancel()
	<-r.finished
	r.commands.Wait()
}

func (r *Runner) setStatus(status wire.SetupStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

func (r *Runner) finishRun(status wire.SetupStatus) {
	if r.config.OnFinish != nil {
		r.config.OnFinish()
	}
	r.setStatus(status)
	close(r.finished)
}

// runSteps stops at the first failure, and returns the final status.
func (r *Runner) runSteps(ctx context.Context, steps []step) wire.SetupStatus {
	for _, step := range steps {
		r.setStatus(wire.SetupStatus{State: wire.SetupRunning, Step: step.name})
		log, startedAt, startOffset := r.config.Log.With("step", step.name), time.Now(), r.output.getEndOffset()
		log.Info("Running a setup command")
		if err := r.runStep(ctx, step, log); err != nil {
			log.Error("The setup command failed", "error", err)
			output, _ := r.output.readFrom(startOffset)
			return wire.SetupStatus{
				State: wire.SetupFailed, Step: step.name, Error: fmt.Sprintf("setup.%s %v", step.name, err), LastLines: getLastLines(output),
			}
		}
		log.Info("The setup command succeeded", "duration", time.Since(startedAt).Round(time.Millisecond).String())
	}
	return wire.SetupStatus{State: wire.SetupSucceeded}
}

// runStep returns an error whose text continues a sentence about the step.
func (r *Runner) runStep(ctx context.Context, step step, log *slog.Logger) error {
	stepCtx := ctx
	if timeout := r.config.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		stepCtx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it exceeded setup.timeout (%s)", timeout))
		defer cancel()
	}
	if r.config.WaitForNetwork != nil {
		if err := r.config.WaitForNetwork(stepCtx); err != nil {
			return fmt.Errorf("did not start, because the credential proxy is not listening: %w", err)
		}
	}
	if step.name == stepOnCreate {
		// A failed run can undo the work of an earlier script, which must then run again if it is restored.
		removeSuccessRecord(r.config.StateDir)
	}
	command, err := shell.Start(step.script, r.config.Dir, r.config.Env, func(line string, isBackground bool) {
		r.output.appendText(line)
		if !isBackground {
			log.Info("Setup output", "line", strings.TrimRight(line, "\r\n"))
		}
	})
	if err != nil {
		return fmt.Errorf("did not start: %w", err)
	}
	if err := command.Wait(stepCtx); err != nil {
		command.Kill()
		return err
	}
	r.commands.Go(func() {
		<-ctx.Done()
		command.Kill()
	})
	if step.name == stepOnCreate {
		if err := writeSuccessRecord(r.config.StateDir, step.script); err != nil {
			log.Warn("Cannot record that the setup command succeeded, so it runs again at the next start", "error", err)
		}
	}
	return nil
}
