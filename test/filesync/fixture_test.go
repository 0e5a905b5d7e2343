package filesync

import (
	"context"
	"crypto/rand"
	"encoding/json/jsontext"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync/syncclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

// daemonURLVariable makes the test binary sync its working directory once, so that a test can kill a sync.
const daemonURLVariable = "TEST_SYNC_DAEMON_URL"

func TestMain(m *testing.M) {
	testgit.IsolateConfig()
	if url := os.Getenv(daemonURLVariable); url != "" {
		ctx := context.Background()
		testutil.Must(testutil.Must(syncclient.Open(ctx, ".", newAPIClient(url).Transport().Call)).Sync(ctx))
		return
	}
	os.Exit(m.Run())
}

func newAPIClient(url string) *client.Client {
	return client.New(client.NewReconnecting(client.Config{Resolver: client.Static(url, testdaemon.Token)}, client.Retry{Transports: []string{wire.TransportREST}}))
}

// fixture is a repository "origin" with two clones: "remote" is the workspace, and "local" the user's.
type fixture struct {
	*testing.T
	rootDir   string
	daemon    *testdaemon.Fixture
	api       *client.Client
	sessionID string
	client    *syncclient.Client
	// intercept, if set, replaces each call of client. send performs the call.
	intercept func(op *wire.Operation, result any, send func() error) error
	notices   []string
}

const (
	initOrigin = `git init -q -b main origin; cd origin; mkdir src
		seq 1 30 > lines; seq 100 140 > src/file; printf 'a\0b' > image; printf '.env\n*.log\n' > .gitignore
		git add .; git commit -qm first; cd ..; `
	cloneOrigin = "git clone -q --recursive origin remote; git clone -q --recursive origin local; "
	// addSubmodule adds the submodule lib to origin.
	addSubmodule = `git init -q -b main lib; seq 1 30 > lib/lines; git -C lib add .; git -C lib commit -qm lib
		git -C origin submodule -q add ../lib lib; git -C origin commit -qm lib; `
)

func newFixture(t *testing.T) *fixture { return newFixtureWithScript(t, initOrigin+cloneOrigin) }

func newFixtureWithScript(t *testing.T, script string) *fixture {
	t.Parallel()
	f := &fixture{T: t, rootDir: t.TempDir()}
	f.runScript(".", script)
	f.daemon = testdaemon.NewFixture(t, testdaemon.Options{Workspace: f.getPath("remote")})
	f.api = newAPIClient(f.daemon.URL)
	t.Cleanup(func() { f.api.Close() })
	f.restartClient()
	return f
}

func (f *fixture) getPath(name string) string { return filepath.Join(f.rootDir, name) }

func (f *fixture) runScript(dir, script string) string {
	f.Helper()
	return testgit.RunScript(f, f.getPath(dir), script)
}

func (f *fixture) restartClient() {
	f.client = testutil.Must(syncclient.Open(f.Context(), f.getPath("local"), func(ctx context.Context, op *wire.Operation, params, result any) error {
		send := func() error { return f.api.Transport().Call(ctx, op, params, result) }
		if f.intercept != nil {
			return f.intercept(op, result, send)
		}
		return send()
	}))
}

// getConflicts requires an operation's success, and returns its conflicts separated by spaces.
func (f *fixture) getConflicts(report syncclient.Report, err error) string {
	f.Helper()
	testutil.RequireNoError(f, err)
	f.notices = append(f.notices, report.Notices...)
	var paths []string
	for _, conflict := range report.Conflicts {
		paths = append(paths, conflict.Path)
	}
	return strings.Join(paths, " ")
}

func (f *fixture) syncFiles(expectedConflicts ...string) {
	f.Helper()
	testutil.ExpectEqual(f.T, "conflicts", f.getConflicts(f.client.Sync(f.Context())), strings.Join(expectedConflicts, " "))
}

func (f *fixture) expectSyncError(substring string) {
	f.Helper()
	before := [2]map[string]string{f.readFiles("local"), f.readFiles("remote")}
	if _, err := f.client.Sync(f.Context()); !strings.Contains(fmt.Sprint(err), substring) {
		f.Errorf("error = %v, expected %q", err, substring)
	}
	testgit.ExpectFiles(f, f.readFiles("local"), before[0])
	testgit.ExpectFiles(f, f.readFiles("remote"), before[1])
}

func (f *fixture) readFiles(dir string) map[string]string {
	return testgit.ReadFiles(f, f.getPath(dir))
}

// expectSameFiles also checks that a further sync has nothing to do.
func (f *fixture) expectSameFiles(exceptions ...string) {
	f.Helper()
	local, remote := f.readFiles("local"), f.readFiles("remote")
	for _, path := range exceptions {
		delete(local, path)
		delete(remote, path)
	}
	testgit.ExpectFiles(f, local, remote)
	report := testutil.Must(f.client.Sync(f.Context()))
	testutil.ExpectEqual(f.T, "changes of a further sync", report.SentCount+report.ReceivedCount, 0)
}

func (f *fixture) expectNotice(substring string) {
	f.Helper()
	if notices := strings.Join(f.notices, "\n"); !strings.Contains(notices, substring) {
		f.Errorf("expected %q in the notices:\n%s", substring, notices)
	}
}

// startTurn returns when the agent has the prompt. Until endTurn, the changes in remote count as the agent's.
func (f *fixture) startTurn() (promptID string, endTurn func()) {
	f.Helper()
	if f.sessionID == "" {
		f.sessionID = testutil.Must(f.api.CreateSession(f.Context(), wire.CreateSessionParams{})).SessionID
	}
	text, openGate := f.daemon.NewGate()
	params := wire.PromptParams{SessionID: f.sessionID, Prompt: []jsontext.Value{wire.TextBlock(text)}}
	params.Meta.Qwen.PromptID = rand.Text()
	testutil.Must(f.api.Submit(f.Context(), params))
	testutil.WaitUntil(f, "the agent has the prompt", func() bool { return f.daemon.CountPromptRuns(text) > 0 })
	return params.Meta.Qwen.PromptID, func() {
		openGate()
		testutil.WaitUntil(f, "the turn's changes are recorded", func() bool {
			_, err := f.api.Undo(f.Context(), wire.UndoParams{DryRun: true})
			return !wire.HasCode(err, wire.CodeTurnRunning)
		})
	}
}
