package audit_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

var alice = wire.Caller{User: "alice", Role: wire.RoleDeveloper}

// fixture is a log's output, which can block or fail.
type fixture struct {
	ctx       context.Context
	unblocked chan struct{}
	err       error

	mu      sync.Mutex
	written bytes.Buffer
}

func (f *fixture) Write(line []byte) (int, error) {
	if f.unblocked != nil {
		<-f.unblocked
	}
	if f.err != nil {
		return 0, f.err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.written.Write(line)
}

func (f *fixture) readOutput() string {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.written.String()
}

func runWithLog(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := new(fixture)
		log := audit.NewLog(audit.Options{Output: f, Workspace: "team/shop", Secrets: []string{"open-sesame"}, Logger: slog.New(slog.DiscardHandler)})
		f.ctx = audit.WithLog(t.Context(), log)
		test(t, f)
		log.Flush(t.Context())
	})
}

func TestRecordIsOneLineWithoutSecrets(t *testing.T) {
	runWithLog(t, func(t *testing.T, f *fixture) {
		details := map[string]any{"command": "echo open-sesame\n{}", "paths": []string{"open-sesame"}, "session": ""}
		audit.Write(f.ctx, audit.Record{Caller: alice, Action: "vote", Outcome: audit.Succeeded, Details: details})
		testutil.ExpectEqual(t, "output", f.readOutput(), `{"type":"audit","time":"2000-01-01T00:00:00Z","workspace":"team/shop","user":"alice",`+
			`"role":"developer","action":"vote","outcome":"succeeded","command":"echo ***\n{}","paths":["***"]}`+"\n")
	})
}

func TestLongDetailIsTruncatedVisibly(t *testing.T) {
	runWithLog(t, func(t *testing.T, f *fixture) {
		audit.Write(f.ctx, audit.Record{Details: map[string]any{"command": strings.Repeat("a", 64<<10+5), "paths": make([]string, 103)}})
		for _, expected := range []string{`a [5 more bytes]"`, `"[3 more]"]`} {
			testutil.ExpectEqual(t, "output has "+expected, strings.Contains(f.readOutput(), expected), true)
		}
	})
}

func TestFloodOfDenialsIsCountedAndHidesNoOtherUser(t *testing.T) {
	runWithLog(t, func(t *testing.T, f *fixture) {
		for range 10_000 {
			audit.Write(f.ctx, audit.Record{Action: "request", Outcome: audit.Denied})
		}
		audit.Write(f.ctx, audit.Record{Caller: alice, Action: "vote", Outcome: audit.Denied})
		testutil.ExpectEqual(t, "lines", strings.Count(f.readOutput(), "\n"), 61)
		synctest.Sleep(time.Minute)
		testutil.ExpectEqual(t, "summary", strings.HasSuffix(f.readOutput(), `"action":"omittedDenials","outcome":"denied","count":9940}`+"\n"), true)
		audit.Write(f.ctx, audit.Record{Action: "request", Outcome: audit.Denied})
		testutil.ExpectEqual(t, "lines in the next window", strings.Count(f.readOutput(), "\n"), 63)
	})
}

func TestBlockedOutputBlocksNoCallerAndLosesOnlyCountedLines(t *testing.T) {
	runWithLog(t, func(t *testing.T, f *fixture) {
		const lineCount = 200
		f.unblocked = make(chan struct{})
		for range lineCount {
			audit.Write(f.ctx, audit.Record{Action: "vote", Details: map[string]any{"command": strings.Repeat("a", 60<<10)}})
		}
		close(f.unblocked)
		lines := strings.Split(strings.TrimSpace(f.readOutput()), "\n")
		var last struct {
			Count int `json:"count"`
		}
		testutil.RequireNoError(t, wire.Unmarshal([]byte(lines[len(lines)-1]), &last))
		if last.Count == 0 || len(lines)-1+last.Count != lineCount {
			t.Errorf("%d lines were written and %d reported as lost, expected %d in total", len(lines)-1, last.Count, lineCount)
		}
	})
}

func TestFailedWriteIsReportedWithTheNextLine(t *testing.T) {
	runWithLog(t, func(t *testing.T, f *fixture) {
		f.err = errors.New("no space left on device")
		audit.Write(f.ctx, audit.Record{Action: "vote"})
		synctest.Wait()
		f.err = nil
		audit.Write(f.ctx, audit.Record{Action: "cancel"})
		testutil.ExpectEqual(t, "loss is reported", strings.Contains(f.readOutput(), `"action":"lostLines","outcome":"failed","count":1}`), true)
	})
}
