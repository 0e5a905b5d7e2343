package chaos_test

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent/qwen"
	"qwenworkspace.dev/qwen-workspaces/daemon"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// disk is a file system that a test can fill.
type disk struct {
	dir  string
	fill func() (release func())
}

// inProcess is a daemon and its agent in the test's own process, behind a proxy.
type inProcess struct {
	t           *testing.T
	agent       *fakeagent.Agent
	proxy       *testdaemon.Proxy
	client      *http.Client
	home        string
	disk        *disk
	releaseDisk func() // Set while the disk is full.

	// These fields belong to the current daemon instance.
	stateDir string
	bridge   *bridge.Bridge
	killed   *atomic.Bool
	stop     func(context.Context)
}

func newInProcess(t *testing.T, opts fakeagent.Options, stateDisk *disk) *inProcess {
	s := &inProcess{
		t: t, agent: fakeagent.New(opts), proxy: testdaemon.NewProxy(t, ""), home: t.TempDir(), disk: stateDisk,
		client: &http.Client{Transport: &http.Transport{}},
	}
	s.stateDir = s.createStateDir()
	s.start()
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		s.stop(context.Background())
	})
	return s
}

func (s *inProcess) requireNoError(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *inProcess) start() {
	killed, logger := new(atomic.Bool), slog.New(slog.DiscardHandler)
	options := bridge.DefaultOptions()
	options.Adapter = qwen.Adapter{}
	options.StateDir, options.Workspace.Dir, options.Workspace.Home, options.Logger = s.stateDir, s.home, s.home, logger
	options.RestartBackoff, options.CancelTimeout = 100*time.Microsecond, testutil.Timeout
	options.Log.TailBytes = 1 // Most resumes then read the disk.
	// These timeouts detect a frozen agent. If load triggers one, that is just another agent failure.
	options.InitializeTimeout, options.CallTimeout = 500*time.Millisecond, 250*time.Millisecond
	options.Agent = func() (agent.Channel, error) {
		channel, err := s.agent.Start()
		return killableChannel{channel, killed}, err
	}
	b, err := bridge.New(options)
	s.requireNoError(err)

	daemonOptions := daemon.DefaultOptions()
	daemonOptions.Bridge, daemonOptions.Token, daemonOptions.Logger = b, new(daemon.Token), logger
	s.requireNoError(daemonOptions.Token.SetHash(bearer.HashToken(testdaemon.Token)))
	handler := daemon.New(daemonOptions)
	server := httptest.NewServer(handler)
	s.proxy.SetTarget(server.URL)

	s.bridge = b
	s.killed, s.stop = killed, func(ctx context.Context) {
		err := b.Close(ctx)
		handler.Close()
		s.disconnect()
		server.Close()
		s.requireNoError(err)
	}
}

func (s *inProcess) createStateDir() string {
	return testutil.Must(os.MkdirTemp(s.disk.dir, "state"))
}

func (s *inProcess) disconnect() {
	s.proxy.SetTarget("")
	s.proxy.ResetConnections()
}

func (s *inProcess) Target() rawclient.Target {
	return rawclient.Target{URL: s.proxy.URL, Token: testdaemon.Token, HTTP: s.client}
}

func (s *inProcess) KillAgent() { s.agent.Kill() }

func (s *inProcess) FreezeAgent() { s.agent.Freeze() }

func (s *inProcess) ListModelRequests() []fakeagent.ModelRequest { return s.agent.ListModelRequests() }

func (s *inProcess) SetModelFailing(isFailing bool) {
	message := ""
	if isFailing {
		message = "429 rate limit exceeded"
		s.bridge.PublishNoticeToRunningTurns(wire.Notice{Level: wire.NoticeWarning, Source: wire.NoticeSourceModel, Code: "model_error", Message: message})
	}
	s.agent.SetModelError(message)
}

func (s *inProcess) SetDiskFull(isFull bool) {
	s.agent.SetStorageFull(isFull)
	if isFull && s.releaseDisk == nil {
		s.releaseDisk = s.disk.fill()
	} else if !isFull && s.releaseDisk != nil {
		s.releaseDisk()
		s.releaseDisk = nil
	}
}

// Restart simulates SIGKILL by disconnecting the daemon from its clients and its agent, and
// continuing from a copy of its files.
func (s *inProcess) Restart(graceful bool) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// A restart loses the events that a full disk keeps in memory, as test/blackbox
	// checks. Here no event may be lost, so let the daemon write them as it stops.
	s.SetDiskFull(false)
	if !graceful && !s.bridge.GetReport().Degraded {
		s.disconnect()
		s.killed.Store(true)
		s.stateDir = s.copyState()
		cancel()
	}
	s.stop(ctx)
	s.start()
}

func (s *inProcess) copyState() string {
	to := s.createStateDir()
	s.requireNoError(filepath.WalkDir(s.stateDir, func(path string, entry fs.DirEntry, err error) error {
		copied := filepath.Join(to, strings.TrimPrefix(path, s.stateDir))
		if err != nil || entry.IsDir() {
			return errors.Join(err, os.MkdirAll(copied, 0o700))
		}
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) { // A temporary file.
			return nil
		}
		return errors.Join(err, os.WriteFile(copied, data, 0o600))
	}))
	return to
}

func (s *inProcess) ListPrompts() (texts []string) {
	for _, request := range s.agent.ListModelRequests() {
		texts = append(texts, request.Prompt)
	}
	return texts
}

// killableChannel discards what a killed daemon writes to the agent.
type killableChannel struct {
	agent.Channel
	killed *atomic.Bool
}

func (c killableChannel) Write(p []byte) (int, error) {
	if c.killed.Load() {
		return len(p), nil
	}
	return c.Channel.Write(p)
}
