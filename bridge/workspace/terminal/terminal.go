package terminal

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/shell"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
)

// drainTimeout bounds the wait for EOF after the command has exited. EOF never
// arrives if a background process still holds the pipe.
const drainTimeout = 250 * time.Millisecond

// request holds the parameters of all the methods.
type request struct {
	TerminalID string   `json:"terminalId"`
	Command    string   `json:"command"`
	Args       []string `json:"args"`
	Cwd        string   `json:"cwd"`
	Env        []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"env"`
	OutputByteLimit *uint64 `json:"outputByteLimit"`
}

type exitStatus struct {
	ExitCode *int    `json:"exitCode"`
	Signal   *string `json:"signal"`
}

type snapshot struct {
	Output     string      `json:"output"`
	Truncated  bool        `json:"truncated"`
	ExitStatus *exitStatus `json:"exitStatus,omitzero"`
}

type terminal struct {
	commandLine string

	child  *process.Process
	pipe   *process.Output
	ended  chan struct{} // Closed when the command has exited and its output has been read.
	output shell.Tail
}

func startTerminal(workspace string, env []string, r request) (*terminal, error) {
	if strings.TrimSpace(r.Command) == "" {
		return nil, wire.Errorf(wire.CodeInvalidParams, "terminal/create needs a command")
	}
	// The shell finds the program on the request's PATH. Some agents put a
	// whole command line in command, as editors allow.
	cmd := exec.Command("/bin/sh", "-c", r.Command)
	if len(r.Args) > 0 {
		cmd.Args = slices.Concat([]string{"sh", "-c", `exec "$@"`, "sh", r.Command}, r.Args)
	}
	if cmd.Dir = r.Cwd; !filepath.IsAbs(r.Cwd) {
		cmd.Dir = filepath.Join(workspace, r.Cwd)
	}
	if info, err := os.Stat(cmd.Dir); err != nil || !info.IsDir() {
		return nil, wire.Errorf(wire.CodeInvalidParams, "the cwd %s is not a directory", cmd.Dir)
	}
	cmd.Env = append([]string{}, env...) // A nil Env would pass on the daemon's environment.
	for _, variable := range r.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}

	t := &terminal{ended: make(chan struct{}), output: shell.Tail{MaxBytes: DefaultOutputBytes}}
	t.commandLine = strings.Join(append([]string{r.Command}, r.Args...), " ")
	if r.OutputByteLimit != nil {
		t.output.MaxBytes = int(min(*r.OutputByteLimit, MaxOutputBytes))
	}
	pipe, childEnd, err := process.NewOutput()
	if err == nil {
		defer childEnd.Close()
		t.pipe, cmd.Stdout, cmd.Stderr = pipe, childEnd, childEnd
		t.child, err = process.Start(cmd)
	}
	if err != nil {
		_ = pipe.Close()
		return nil, wire.Errorf(wire.CodeInternal, "starting the command: %v", err)
	}
	t.child.RaiseOOMScore(process.OOMPriorityCommand)
	return t, nil
}

func (t *terminal) collectOutput(onExit func()) {
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		_, _ = io.Copy(&t.output, t.pipe)
	}()
	<-t.child.Exited()
	select {
	case <-drained:
	case <-time.After(drainTimeout):
	}
	onExit()
	close(t.ended)
}

func (t *terminal) getSnapshot() snapshot {
	status := t.getExitStatus() // Read before the output, so that a status implies complete output.
	output, isTruncated := t.output.GetText()
	return snapshot{Output: output, Truncated: isTruncated, ExitStatus: status}
}

// getExitStatus returns nil while the command runs.
func (t *terminal) getExitStatus() *exitStatus {
	select {
	case <-t.ended:
	default:
		return nil
	}
	status := t.child.Status()
	if status.Signaled() {
		return &exitStatus{Signal: new(unix.SignalName(status.Signal()))}
	}
	return &exitStatus{ExitCode: new(status.ExitStatus())}
}

func (t *terminal) waitForExit(ctx context.Context) (*exitStatus, error) {
	select {
	case <-t.ended:
		return t.getExitStatus(), nil
	case <-ctx.Done():
		return nil, wire.AsError(ctx.Err())
	}
}

func (t *terminal) killCommand() {
	t.child.Kill()
	t.pipe.Finish()
	<-t.ended
}
