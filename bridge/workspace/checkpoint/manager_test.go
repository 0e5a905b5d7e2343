package checkpoint

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

func TestMain(m *testing.M) {
	testgit.IsolateConfig()
	m.Run()
}

// newTestManager returns a Manager that stores its checkpoints in dir, and passes each event to onEvent.
func newTestManager(t *testing.T, dir string, onEvent func(wire.Event)) *Manager {
	workTree, tasks := t.TempDir(), syncutil.NewTaskGroup()
	testgit.RunScript(t, workTree, "git init -q")
	t.Cleanup(func() {
		tasks.Cancel()
		tasks.Wait()
	})
	m := NewManager(Config{
		Dir: dir, WorkTree: workTree, MaxBytes: 100_000, Tasks: tasks, Logger: slog.New(slog.DiscardHandler),
		Publish: func(_ context.Context, _ string, event wire.Event) error {
			onEvent(event)
			return nil
		},
		ReadLastEventTime: func(string) time.Time { return time.Now() },
	})
	m.Start(func(context.Context) {})
	return m
}

// runTurn runs a turn that creates the file turn.PromptID.
func runTurn(t *testing.T, m *Manager, turn Turn) {
	<-m.BeginTurn(t.Context(), turn)
	if err := os.WriteFile(filepath.Join(m.config.WorkTree, turn.PromptID), []byte(turn.PromptID), 0o600); err != nil {
		t.Error(err)
	}
	m.MarkTurnEnded(turn)
	m.FinishTurn(t.Context(), turn)
}

func TestConcurrentTurnsNeverClaimAnotherTurnsFile(t *testing.T) {
	eventCount := 0
	m := newTestManager(t, t.TempDir(), func(event wire.Event) {
		eventCount++
		files := wire.Payload[wire.TurnChanges](&event).Files
		isOwn := func(file wire.FileChange) bool { return file.Path == event.PromptID }
		if !slices.ContainsFunc(files, isOwn) || slices.ContainsFunc(files, func(file wire.FileChange) bool { return !isOwn(file) && !file.Ambiguous }) {
			t.Errorf("%s of turn %s: %s", event.Type, event.PromptID, event.Data)
		}
	})
	var sessions sync.WaitGroup
	for _, sessionID := range []string{"a", "b", "c"} {
		sessions.Go(func() {
			for i := range 5 { // The store exceeds its limit, so compactions run in between.
				runTurn(t, m, Turn{SessionID: sessionID, PromptID: fmt.Sprint(sessionID, i)})
				if _, err := m.ListTurns(t.Context(), &wire.ListTurnChangesParams{}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	sessions.Wait()
	testutil.ExpectEqual(t, "events", eventCount, 15)
}

func TestRepeatedUndoStepsBackThroughAllSessions(t *testing.T) {
	m := newTestManager(t, t.TempDir(), func(wire.Event) {})
	for i, sessionID := range []string{"a", "b", "a"} {
		runTurn(t, m, Turn{SessionID: sessionID, PromptID: fmt.Sprint("file", i)})
	}
	undoTurn := func(selector wire.TurnSelector) string {
		result, err := m.Undo(t.Context(), &wire.UndoParams{TurnSelector: selector}, Turn{})
		if err != nil {
			return err.Error()
		}
		return fmt.Sprint(result.Files[0].Status, " ", result.Files[0].Path)
	}
	for _, expected := range []string{"deleted file2", "deleted file1", "deleted file0", "every turn that changed a file is undone"} {
		testutil.ExpectEqual(t, "undo", undoTurn(wire.TurnSelector{}), expected)
	}
	testutil.ExpectEqual(t, "undo of the last undo", undoTurn(wire.TurnSelector{Turn: 4}), "added file0")
}

func TestStateOfALaterReleaseIsLeftUnchanged(t *testing.T) {
	const state = `{"version":2,"sessions":[]}`
	dir := t.TempDir()
	testutil.WriteFile(t, filepath.Join(dir, "state.json"), state)
	var notices []string
	m := newTestManager(t, dir, func(event wire.Event) { notices = append(notices, wire.Payload[wire.Notice](&event).Message) })
	runTurn(t, m, Turn{SessionID: "a", PromptID: "first"})
	runTurn(t, m, Turn{SessionID: "a", PromptID: "second"})
	testutil.RequireNoError(t, m.DeleteSession(t.Context(), "a"))
	if len(notices) != 1 || !strings.Contains(notices[0], "format version 2") {
		t.Errorf("notices = %q, expected one that names the version", notices)
	}
	testutil.ExpectEqual(t, "state.json", string(testutil.Must(os.ReadFile(filepath.Join(dir, "state.json")))), state)
}

func TestCompactionDuringATurnKeepsItsChanges(t *testing.T) {
	var changes wire.TurnChanges
	m := newTestManager(t, t.TempDir(), func(event wire.Event) { changes = wire.Payload[wire.TurnChanges](&event) })
	turn := Turn{SessionID: "a", PromptID: "first"}
	testgit.RunScript(t, m.config.WorkTree, "echo old | tee edited > unchanged")
	<-m.BeginTurn(t.Context(), turn)
	testgit.RunScript(t, m.config.WorkTree, "echo new > edited")
	testutil.RequireNoError(t, m.RunExclusive(t.Context(), func(tree *WorkTree) error {
		testutil.Must(tree.Record(t.Context()))
		return tree.compactStore(t.Context())
	}))
	m.MarkTurnEnded(turn)
	m.FinishTurn(t.Context(), turn)
	testutil.ExpectEqual(t, "files, additions and deletions", [3]int{changes.FileCount, changes.Additions, changes.Deletions}, [3]int{1, 1, 1})
}
