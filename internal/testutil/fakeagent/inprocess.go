package fakeagent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// Agent runs the fake agent in the calling process, and keeps its prompts across restarts. Its
// Start method is an agent.Factory.
type Agent struct {
	opts  Options
	state sharedState

	mu      sync.Mutex
	running *channel
}

// New returns an agent that has not been started.
func New(opts Options) *Agent {
	return &Agent{opts: opts, state: sharedState{stateDir: opts.StateDir, recording: true}}
}

// Start starts a run of the agent.
func (a *Agent) Start() (agent.Channel, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	c := &channel{Reader: output, input: input, process: newProcess(stdout, a.opts, &a.state), exited: make(chan struct{})}
	go func() {
		c.err = cmp.Or(c.process.serveRequests(stdin), error(&ExitError{}))
		_, _ = stdin.Close(), stdout.Close()
		close(c.exited)
	}()
	a.running = c
	return c, nil
}

// Kill ends the latest run as SIGKILL would, and waits for its exit.
func (a *Agent) Kill() {
	a.mu.Lock()
	c := a.running
	a.mu.Unlock()
	if c != nil {
		c.kill()
	}
}

// ListReceivedFrames returns the messages with the given method from all runs, or the responses if
// method is "".
func (a *Agent) ListReceivedFrames(method string) []*jsonrpc.Frame {
	a.state.mu.Lock()
	defer a.state.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.state.received), func(f *jsonrpc.Frame) bool { return f.Method != method })
}

type channel struct {
	io.Reader
	input   *io.PipeWriter
	process *process
	exited  chan struct{}
	err     error
}

func (c *channel) Write(p []byte) (int, error) { return c.input.Write(p) }

func (c *channel) Stop(ctx context.Context) {
	_ = c.input.Close()
	if c.process.isSuspended.Load() {
		c.kill() // A frozen agent cannot exit by itself, so waiting for ctx would only slow the test.
	}
	select {
	case <-c.exited:
	case <-ctx.Done():
		c.kill()
	}
}

func (c *channel) Wait() error {
	<-c.exited
	return c.err
}

func (c *channel) kill() {
	c.process.exit(errors.New("signal: killed"))
	<-c.exited
}
