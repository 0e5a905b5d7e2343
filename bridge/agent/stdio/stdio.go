// Package stdio runs an agent as a child process that exchanges frames over
// its standard input and output.
package stdio

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

// Command describes how to start an agent.
type Command struct {
	Args []string // The program, then its arguments.
	Dir  string
	Env  []string
	Log  *slog.Logger // Receives the agent's stderr, at debug level.
	// IgnoredStderrPrefixes match lines of stderr that are neither logged nor reported.
	IgnoredStderrPrefixes []string
}

// Start is an agent.Factory.
func (c Command) Start() (agent.Channel, error) {
	childIn, stdin, inErr := os.Pipe()
	stdout, childOut, outErr := process.NewOutput()
	stderr, childErr, errErr := process.NewOutput()
	defer func() { _, _, _ = childIn.Close(), childOut.Close(), childErr.Close() }()

	var child *process.Process
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		process.EnlargePipe(childIn)
		process.EnlargePipe(childOut)
		cmd := exec.Command(c.Args[0], c.Args[1:]...)
		cmd.Dir, cmd.Env = c.Dir, c.Env
		cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, childErr
		child, err = process.Start(cmd)
	}
	if err != nil {
		_, _, _ = stdin.Close(), stdout.Close(), stderr.Close()
		return nil, fmt.Errorf("starting the agent: %w", err)
	}

	child.RaiseOOMScore(process.OOMPriorityAgent)
	ch := &channel{child: child, stdin: stdin, stdout: stdout, exited: make(chan struct{})}
	go ch.waitForExit(stderr, stderrFilter{c.Log, redact.InEnv(c.Env), slices.Concat(frameDumpPrefixes, c.IgnoredStderrPrefixes)})
	return ch, nil
}

type channel struct {
	child   *process.Process
	stdin   *os.File
	stdout  *process.Output
	exited  chan struct{} // Closed when the agent and its descendants have exited.
	exitErr error         // Valid once exited is closed.
}

func (c *channel) Read(p []byte) (int, error)  { return c.stdout.Read(p) }
func (c *channel) Write(p []byte) (int, error) { return c.stdin.Write(p) }

func (c *channel) Stop(ctx context.Context) {
	_ = c.stdin.Close()
	c.child.Terminate()
	select {
	case <-c.exited:
	case <-ctx.Done():
		c.child.Kill()
		<-c.exited
	}
}

func (c *channel) Wait() error {
	<-c.exited
	return c.exitErr
}

func (c *channel) waitForExit(stderr *process.Output, filter stderrFilter) {
	stderrTail := make(chan string)
	go func() { stderrTail <- filter.readTail(stderr) }()

	status := c.child.Status()
	_ = c.stdin.Close()
	c.stdout.Finish()
	c.child.Kill()
	stderr.Finish()
	c.exitErr = describeExit(status, <-stderrTail)
	close(c.exited)
}

func describeExit(status syscall.WaitStatus, stderrTail string) error {
	how := fmt.Sprintf("the agent exited with status %d", status.ExitStatus())
	if status.Signaled() {
		how = fmt.Sprintf("the agent was ended by signal %d (%v)", status.Signal(), status.Signal())
	}
	if stderrTail == "" {
		return errors.New(how)
	}
	return fmt.Errorf("%s: %s", how, stderrTail)
}
