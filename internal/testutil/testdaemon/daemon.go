// Package testdaemon runs the real qwend binary on loopback for tests.
package testdaemon

import (
	"bytes"
	"cmp"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// Token is the daemon's bearer token, unless Options override it.
const Token = "test-token-5f1c0b7e9a2d4c68"

// Options describe a daemon. The zero value runs the fake agent.
type Options struct {
	// Flags follow the default flags of `qwend serve`, and override them.
	Flags []string
	// Agent is the command after "--". If nil, it is the fake agent with
	// AgentFlags, storing prompts in AgentDir. If empty, qwend picks its default.
	Agent      []string
	AgentFlags []string
	// Env is added to the test's own environment, a temporary HOME and the token.
	Env []string
	// Wrapper is a command that runs qwend, such as prlimit or unshare.
	Wrapper []string
	// Workspace and StateDir are temporary directories unless set.
	Workspace, StateDir string
}

// Daemon is a qwend that can be stopped and started again on the same port
// and directories. It is stopped when the test ends.
type Daemon struct {
	Options
	// URL and AdminURL have the form http://127.0.0.1:PORT. Only URL is kept by a restart.
	URL, AdminURL  string
	Home, AgentDir string

	t      testing.TB
	output syncBuffer
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts a daemon, and returns once it listens.
func Start(t testing.TB, opts Options) *Daemon {
	t.Helper()
	d := &Daemon{Options: opts, Home: t.TempDir(), AgentDir: t.TempDir(), t: t}
	d.Workspace, d.StateDir = cmp.Or(d.Workspace, t.TempDir()), cmp.Or(d.StateDir, t.TempDir())
	if d.Agent == nil {
		d.Agent = append([]string{BuildFakeAgent(t), "-state-dir", d.AgentDir}, d.AgentFlags...)
	}
	t.Cleanup(d.cleanUp)
	d.Start()
	return d
}

var (
	listeningPattern      = regexp.MustCompile(`qwend listening on (http\S+)\n`)
	adminListeningPattern = regexp.MustCompile(`qwend admin listening on (http\S+)\n`)
)

// Start restarts a daemon that has exited, with its current Options.
func (d *Daemon) Start() {
	d.t.Helper()
	port := "0"
	if u, err := url.Parse(d.URL); err == nil && d.URL != "" {
		port = u.Port()
	}
	// The kernel may have assigned the port to a client socket in the meantime.
	for deadline := time.Now().Add(testutil.Timeout); ; time.Sleep(50 * time.Millisecond) {
		output, ok := d.launchProcess(port)
		if ok {
			return
		}
		if !bytes.Contains(output, []byte("address already in use")) || time.Now().After(deadline) {
			d.t.Fatalf("qwend did not start:\n%s", output)
		}
	}
}

func (d *Daemon) launchProcess(port string) (output []byte, ok bool) {
	args := slices.Concat(d.Wrapper, []string{
		BuildDaemon(d.t), "serve", "--hostname", "127.0.0.1", "--port", port, "--admin-port", "0",
		"--workspace", d.Workspace, "--state-dir", d.StateDir,
	}, d.Flags)
	if len(d.Agent) > 0 {
		args = append(append(args, "--"), d.Agent...)
	}
	cmd, exited, outputOffset := exec.Command(args[0], args[1:]...), make(chan struct{}), len(d.output.readFrom(0))
	cmd.Env = slices.Concat(os.Environ(), []string{
		"HOME=" + d.Home, "QWEN_SERVER_TOKEN=" + Token, "QWEN_USAGE_STATISTICS_ENABLED=false", "QWEN_TELEMETRY_ENABLED=false",
	}, d.Env)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &d.output, &d.output, time.Second
	if err := cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	d.cmd, d.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Wait reads the exit status from ProcessState.
		close(exited)
	}()

	for deadline := time.Now().Add(testutil.Timeout); time.Now().Before(deadline); {
		hasExited := d.HasExited()
		output = d.output.readFrom(outputOffset)
		if api, admin := listeningPattern.FindSubmatch(output), adminListeningPattern.FindSubmatch(output); api != nil && admin != nil {
			if port == "0" { // Clients may read d.URL concurrently during a restart.
				d.URL = string(api[1])
			}
			d.AdminURL = string(admin[1])
			return output, true
		}
		if hasExited {
			break
		}
		time.Sleep(2 * time.Millisecond)
	}
	return output, false
}

// PID returns the process id of the latest start.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// Output returns all that the daemon has printed, over all its starts.
func (d *Daemon) Output() string { return string(d.output.readFrom(0)) }

// Signal sends a signal, unless the daemon has exited.
func (d *Daemon) Signal(sig syscall.Signal) { _ = d.cmd.Process.Signal(sig) }

// HasExited reports whether the daemon has exited.
func (d *Daemon) HasExited() bool {
	select {
	case <-d.exited:
		return true
	default:
		return false
	}
}

// Wait waits for the daemon to exit, and returns its status, or -1 after a signal.
func (d *Daemon) Wait() int {
	d.t.Helper()
	select {
	case <-d.exited:
	case <-time.After(testutil.Timeout):
		d.Signal(syscall.SIGQUIT) // SIGQUIT dumps the goroutines.
		<-d.exited
		d.t.Errorf("qwend did not exit within %v", testutil.Timeout)
	}
	return d.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, and returns the exit status.
func (d *Daemon) Stop() int {
	d.t.Helper()
	d.Signal(syscall.SIGTERM)
	return d.Wait()
}

// Kill sends SIGKILL, and waits for the daemon to exit.
func (d *Daemon) Kill() {
	d.Signal(syscall.SIGKILL)
	d.Wait()
}

// cleanUp stops the daemon. The second signal skips the drain, and the daemon still stops its agent.
func (d *Daemon) cleanUp() {
	if d.cmd == nil {
		return
	}
	d.Signal(syscall.SIGTERM)
	select {
	case <-d.exited:
	case <-time.After(200 * time.Millisecond):
		d.Signal(syscall.SIGINT)
		d.Wait()
	}
	if output := d.Output(); d.t.Failed() {
		d.t.Logf("qwend printed:\n%s", output[max(0, len(output)-6<<10):])
	}
}

type syncBuffer struct {
	mu   sync.Mutex
	data []byte
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p...)
	return len(p), nil
}

func (b *syncBuffer) readFrom(offset int) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data[offset:]
}
