//go:build bench && linux

package bench

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// product is a server that relays the fake agent.
type product struct {
	name string
	// command returns the program that serves the server's port and workspace.
	command func(*testing.T, *server) (args, env []string)
	// transports has an entry for each of qwend's transports that the product supports.
	transports map[string]transport
}

// Transport names, as they appear in the report's rows.
const (
	overREST      = "REST"
	overHTTP      = "/acp HTTP"
	overWebSocket = "WebSocket"
)

var (
	allTransports = map[string]transport{overREST: dialREST, overHTTP: dialHTTP, overWebSocket: dialWebSocket}

	qwend = &product{"qwend", func(t *testing.T, s *server) (args, env []string) {
		return []string{testdaemon.BuildDaemon(t), "serve", "--port", s.port, "--workspace", s.workspace, "--", testdaemon.BuildFakeAgent(t)}, nil
	}, allTransports}

	qwenServe = &product{"qwen serve", func(t *testing.T, s *server) (args, env []string) {
		entry := filepath.Join(s.home, "agent.cjs")
		panicOnError(os.WriteFile(entry, fmt.Appendf(nil, "process.execve(%[1]q, [%[1]q], process.env);\n", testdaemon.BuildFakeAgent(t)), 0o600))
		// Without its wrappers and with a compile cache, it is as fast and small as it can be.
		return buildQwenServeCommand(t, s), []string{"QWEN_CLI_ENTRY=" + entry, "QWEN_CODE_NO_RELAUNCH=true", "NODE_COMPILE_CACHE=" + getBinPath(t, "test/node-cache")}
	}, allTransports}

	sandboxAgent = &product{"sandbox-agent", func(t *testing.T, s *server) (args, env []string) {
		agents := filepath.Join(s.home, "sandbox-agent/bin/agent_processes")
		panicOnError(os.MkdirAll(agents, 0o700))
		panicOnError(os.Symlink(testdaemon.BuildFakeAgent(t), filepath.Join(agents, "cursor-acp")))
		return []string{getBinPath(t, "node_modules/@sandbox-agent/cli-linux-x64/bin/sandbox-agent"), "server", "--no-telemetry", "--token", testdaemon.Token, "--host", "127.0.0.1", "--port", s.port},
			[]string{"SANDBOX_AGENT_REQUIRE_PREINSTALL=1", "XDG_DATA_HOME=" + s.home}
	}, map[string]transport{overHTTP: dialRelay}}

	floor = &product{"floor", func(t *testing.T, s *server) (args, env []string) {
		return []string{getBinPath(t, "test/floor"), "127.0.0.1:" + s.port, s.home, testdaemon.BuildFakeAgent(t)}, nil
	}, map[string]transport{overHTTP: dialRelay}}

	products = []*product{qwend, qwenServe, sandboxAgent, floor}
)

func buildQwenServeCommand(t *testing.T, s *server) []string {
	return []string{"node", getBinPath(t, "node_modules/@qwen-code/qwen-code/cli.js"), "serve", "--no-web", "--port", s.port, "--workspace", s.workspace}
}

func getBinPath(t *testing.T, name string) string {
	return filepath.Join(filepath.Dir(testdaemon.BuildDaemon(t)), "..", name)
}

// getClosestTransport returns the transport called name, or the product's HTTP transport if it
// lacks that one.
func (p *product) getClosestTransport(name string) transport {
	if dial := p.transports[name]; dial != nil {
		return dial
	}
	return p.transports[overHTTP]
}

// server is a running product.
type server struct {
	*product
	port, url       string
	home, workspace string
	process         *exec.Cmd
	output          bytes.Buffer
	started         time.Time
}

// launchServer starts a product with its default settings, and returns once its port is open.
func launchServer(t *testing.T, p *product, workspace string) *server {
	s := &server{product: p, home: t.TempDir(), workspace: workspace}
	s.startProcess(t)
	t.Cleanup(func() {
		if s.stopProcess(); t.Failed() {
			t.Logf("%s printed:\n%s", p.name, s.output.Bytes()[max(0, s.output.Len()-2000):])
		}
	})
	return s
}

func (s *server) startProcess(t *testing.T) {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	panicOnError(listener.Close())
	s.port, s.url = address[strings.LastIndex(address, ":")+1:], "http://"+address

	args, env := s.command(t, s)
	s.process = exec.Command(args[0], args[1:]...)
	s.process.Env = append(append(os.Environ(), "HOME="+s.home, "XDG_STATE_HOME="+s.home, "QWEN_SERVER_TOKEN="+testdaemon.Token), env...)
	s.process.Dir, s.process.Stdout, s.process.Stderr, s.process.WaitDelay = s.workspace, &s.output, &s.output, time.Second
	s.process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s.started = time.Now()
	panicOnError(s.process.Start())
	retryUntilSuccess(func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
}

func (s *server) stopProcess() {
	if s.process.ProcessState == nil {
		_ = syscall.Kill(-s.process.Process.Pid, syscall.SIGKILL) // The process may have exited.
		_ = s.process.Wait()                                      // The error reports the signal.
	}
	httpClient.CloseIdleConnections()
}

// readCPUTime returns the processor time of the server's own process, without its agent.
func (s *server) readCPUTime() time.Duration { return readProcessCPUTime(s.process.Process.Pid) }

func readProcessCPUTime(pid int) time.Duration {
	const schedulerClock = 2 // As clock_getcpuclockid composes it.
	var used unix.Timespec
	panicOnError(unix.ClockGettime(int32(^pid<<3|schedulerClock), &used))
	return time.Duration(used.Nano())
}

// readMemoryMiB returns a field of /proc/PID/status, in MiB.
func (s *server) readMemoryMiB(field string) float64 {
	status := testutil.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Process.Pid)))
	_, rest, _ := strings.Cut(string(status), field+":")
	return testutil.Must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

// retryUntilSuccess repeats try until it succeeds.
func retryUntilSuccess(try func() error) {
	for deadline := time.Now().Add(testutil.Timeout); ; time.Sleep(200 * time.Microsecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			panicOnError(err)
			return
		}
	}
}

// panicOnError aborts a measurement, which recoverError then reports.
func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}
