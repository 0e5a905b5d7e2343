package filesync

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync/syncclient"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "first seed of the property test")
	seedCount = flag.Uint64("seeds", 3, "number of seeds of the property test")
)

const stepCount = 40

// TestNoWrittenByteIsLost interleaves turns, edits on both sides, undos, syncs and kills. Each
// edit writes a unique token, which must exist until a step explicitly removes it.
// A seed fixes the steps, but not the instruction at which a kill stops a process.
func TestNoWrittenByteIsLost(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFixtureWithScript(t, initOrigin+addSubmodule+addLFSFile+cloneOrigin+"sides='local remote'; "+fetchLFSFiles+"echo secret > local/.env")
			s := &simulation{fixture: f, random: rand.New(rand.NewPCG(seed, 0)), tokens: map[string]string{}}
			steps := []func(){
				s.editLocalFiles, s.editLocalFiles, s.editLocalFiles, s.editWorkspace, s.runTurn, s.runTurn, s.runTurn,
				s.undoTurn, s.undoTurn, s.runSync, s.runSync, s.dropMessage, s.killClient, s.killDaemon,
			}
			for range stepCount {
				selectRandomItem(s, steps...)()
				s.expectTokens()
			}
			s.expectConvergence()
		})
	}
}

type simulation struct {
	*fixture
	random *rand.Rand
	// tokens holds the tokens that must exist, with the id of the prompt whose turn wrote each, if any.
	tokens     map[string]string
	tokenCount int
}

func selectRandomItem[T any](s *simulation, choices ...T) T {
	return choices[s.random.IntN(len(choices))]
}

var tokenPattern = regexp.MustCompile(`<\d+>`)

// readContents returns the content of each file, and the target of each link, that a person would edit.
func (s *simulation) readContents(side string) map[string]string {
	contents, root := map[string]string{}, s.getPath(side)
	testutil.RequireNoError(s, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return fs.SkipDir
		case strings.HasPrefix(entry.Name(), ".") || entry.IsDir():
		case entry.Type() == fs.ModeSymlink:
			contents[path] = testutil.Must(os.Readlink(path))
		default:
			contents[path] = string(testutil.Must(os.ReadFile(path)))
		}
		return nil
	}))
	return contents
}

func (s *simulation) expectTokens() {
	s.Helper()
	content := fmt.Sprint(s.readContents("local"), s.readContents("remote"))
	for text := range s.tokens {
		if !strings.Contains(content, text) {
			s.Fatalf("%s is lost", text)
		}
	}
}

func (s *simulation) removeExpectedTokens(content string) {
	for _, text := range tokenPattern.FindAllString(content, -1) {
		delete(s.tokens, text)
	}
}

// editFile makes one random change on side, as a person or as the turn promptID.
func (s *simulation) editFile(side, promptID string) {
	s.tokenCount++
	text, contents := fmt.Sprintf("<%d>", s.tokenCount), s.readContents(side)
	newPath := filepath.Join(s.getPath(side), selectRandomItem(s, "", "", "src", "lib", "new/deep"), selectRandomItem(s, "a", "b", "new", "dos.txt", "caf\xe9", "data.bin", "model.bin"))
	path := selectRandomItem(s, append(slices.Sorted(maps.Keys(contents)), s.getPath(side+"/lines"), s.getPath(side+"/lines"))...)
	info, _ := os.Lstat(path)
	isRegular := info != nil && info.Mode().IsRegular()
	isFree := func() bool {
		_, err := os.Lstat(newPath)
		return errors.Is(err, fs.ErrNotExist) && os.MkdirAll(filepath.Dir(newPath), 0o755) == nil
	}
	action := selectRandomItem(s, "insert", "insert", "insert", "insert", "replace", "create", "create", "link", "rename", "chmod", "delete", "unignore")
	var err error
	switch lines := strings.SplitAfter(contents[path], "\n"); {
	case action == "insert" && isRegular:
		lineEnding := map[bool]string{false: "\n", true: "\r\n"}[strings.Contains(contents[path], "\r\n")]
		err = os.WriteFile(path, []byte(strings.Join(slices.Insert(lines, s.random.IntN(len(lines)), text+lineEnding), "")), 0)
	case action == "replace" && isRegular:
		index := s.random.IntN(len(lines))
		s.removeExpectedTokens(lines[index])
		lines[index] = text + "\n"
		err = os.WriteFile(path, []byte(strings.Join(lines, "")), 0)
	case action == "create" && isFree():
		path = newPath
		err = os.WriteFile(path, []byte(strings.Repeat(selectRandomItem(s, "line\n", "line\r\n", "\x00\xff\n"), 9)+text), 0o644)
	case action == "link" && isFree():
		path = newPath
		err = os.Symlink(text, path)
	case action == "rename" && info != nil && isFree():
		text, err = "", os.Rename(path, newPath)
		action += " to " + filepath.Base(newPath)
	case action == "chmod" && isRegular:
		text, err = "", os.Chmod(path, info.Mode()^0o111)
	case action == "delete" && info != nil:
		s.removeExpectedTokens(contents[path])
		text, err = "", os.Remove(path)
	case action == "unignore" && side == "remote":
		text, path = "", s.getPath("remote/.gitignore")
		err = os.WriteFile(path, []byte("!.env\n"), 0o644)
	default:
		return
	}
	testutil.RequireNoError(s, err)
	s.Logf("%q: %s %s", strings.TrimPrefix(path, s.rootDir), action, text)
	if text != "" {
		s.tokens[text] = promptID
	}
}

func (s *simulation) editLocalFiles() { s.editFile("local", "") }

func (s *simulation) editWorkspace() { s.editFile("remote", "") }

// runSync runs one operation.
func (s *simulation) runSync() {
	var report syncclient.Report
	var err error
	switch operation := selectRandomItem(s, "push", "pull", "pull after turn"); operation {
	case "push":
		report, err = s.client.PushChanges(s.Context())
	default:
		report, err = s.client.PullChanges(s.Context(), operation == "pull after turn")
	}
	s.Logf("sync: %+v", report)
	if err != nil && s.intercept == nil {
		s.Fatal(err)
	}
}

func (s *simulation) runTurn() {
	promptID, endTurn := s.startTurn()
	s.Log("turn starts")
	editAsAgent := func() { s.editFile("remote", promptID) }
	for range 1 + s.random.IntN(5) {
		selectRandomItem(s, editAsAgent, editAsAgent, editAsAgent, editAsAgent, s.editLocalFiles, s.editLocalFiles, s.runSync, s.runSync, s.killClient)()
	}
	if s.random.IntN(8) == 0 {
		s.killDaemonDuring(func(ctx context.Context) { _, _ = s.client.Sync(ctx) })
	}
	endTurn()
	s.Log("turn ends")
}

// selectUndo returns the params of an undo that would succeed, and stops expecting the tokens that it removes.
func (s *simulation) selectUndo() (_ wire.UndoParams, ok bool) {
	turns := testutil.Must(s.api.ListTurnChanges(s.Context(), wire.ListTurnChangesParams{Limit: 3})).Turns
	if len(turns) == 0 {
		return wire.UndoParams{}, false
	}
	params := wire.UndoParams{TurnSelector: wire.TurnSelector{SessionID: s.sessionID, Turn: selectRandomItem(s, turns...).Turn}, DryRun: true}
	preview, err := s.api.Undo(s.Context(), params)
	s.Logf("undo of turn %d: %v", params.Turn, err)
	if err != nil {
		if !slices.Contains([]string{wire.CodeUndoConflict, wire.CodeUndoAmbiguous, wire.CodeTurnAlreadyUndone}, wire.AsError(err).Code) {
			s.Fatal(err)
		}
		return params, false
	}
	maps.DeleteFunc(s.tokens, func(_, promptID string) bool { return promptID == preview.UndonePromptID })
	params.DryRun = false
	return params, true
}

func (s *simulation) undoTurn() {
	if params, ok := s.selectUndo(); ok {
		testutil.Must(s.api.Undo(s.Context(), params))
	}
}

// dropMessage drops one request or response of a sync.
func (s *simulation) dropMessage() {
	remainingCount, losesRequest := s.random.IntN(2), selectRandomItem(s, true, false)
	s.intercept = func(_ *wire.Operation, _ any, send func() error) error {
		if remainingCount--; remainingCount >= 0 {
			return send()
		}
		if !losesRequest {
			_ = send()
		}
		return errors.New("connection lost")
	}
	s.runSync()
	s.intercept = nil
}

// scheduleKill calls kill after a random delay, or as soon as a merge replaces files in either checkout. finish calls it immediately.
func (s *simulation) scheduleKill(kill func()) (finish func()) {
	delay := time.Duration(s.random.IntN(250)) * time.Millisecond
	ctx, cancel := context.WithTimeout(s.Context(), selectRandomItem(s, delay, testutil.Timeout))
	killed := make(chan struct{})
	go func() {
		defer close(killed)
		for ctx.Err() == nil && len(testutil.Must(filepath.Glob(s.getPath("*/.qwen-merge-*/journal")))) == 0 {
			time.Sleep(200 * time.Microsecond)
		}
		kill()
	}()
	return func() { cancel(); <-killed }
}

// killClient runs a sync in another process, and kills that with its git processes.
func (s *simulation) killClient() {
	ctx, kill := context.WithCancel(s.Context())
	cmd := exec.CommandContext(ctx, testutil.Must(os.Executable()))
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Dir, cmd.Env = s.getPath("local"), append(os.Environ(), daemonURLVariable+"="+s.daemon.URL, "TMPDIR="+s.TempDir())
	cmd.SysProcAttr, cmd.Stderr = &syscall.SysProcAttr{Setpgid: true}, s.Output()
	testutil.RequireNoError(s, cmd.Start())
	finish := s.scheduleKill(kill)
	err := cmd.Wait()
	if finish(); cmd.ProcessState.ExitCode() > 0 {
		s.Fatalf("the sync failed: %v", err)
	}
	s.Logf("sync in another process: %v", err)
	s.recoverFiles("local")
	// The daemon finishes a push that has started, and a transfer waits for it.
	position := wire.SyncPosition{WorkspaceID: testutil.Must(s.api.GetSyncInfo(s.Context())).WorkspaceID, CheckoutID: strings.Repeat("A", 26), TransferID: strings.Repeat("A", 26)}
	_, _ = s.api.DownloadSyncChunk(s.Context(), position)
}

func (s *simulation) killDaemon() {
	operation := func(ctx context.Context) { _, _ = s.client.Sync(ctx) }
	if selectRandomItem(s, true, false) {
		if params, ok := s.selectUndo(); ok {
			operation = func(ctx context.Context) { _, _ = s.api.Undo(ctx, params) }
		}
	}
	s.killDaemonDuring(operation)
}

func (s *simulation) killDaemonDuring(operation func(context.Context)) {
	s.Log("daemon is killed")
	ctx, cancel := context.WithCancel(s.Context())
	finish := s.scheduleKill(func() {
		s.daemon.Kill()
		cancel()
	})
	operation(ctx)
	finish()
	s.daemon.Start()
	_, _ = s.api.Undo(s.Context(), wire.UndoParams{DryRun: true}) // It waits for the daemon's recovery.
}

func (s *simulation) recoverFiles(side string) {
	if warnings := testutil.Must(merge.RecoverTransaction(s.getPath(side))); len(warnings) > 0 {
		s.Fatalf("the recovery left backups: %q", warnings)
	}
}

// expectConvergence checks that only the reported conflicts differ, and that resolving them leaves both sides equal.
func (s *simulation) expectConvergence() {
	for range 2 { // A pull can merge an edit into a renamed file, which the next push sends.
		s.getConflicts(s.client.Sync(s.Context()))
	}
	s.expectTokens()
	exceptions := []string{".env"}
	for _, conflict := range testutil.Must(s.client.Sync(s.Context())).Conflicts {
		exceptions = append(exceptions, conflict.Path)
	}
	s.Logf("conflicts: %q", exceptions[1:])
	s.expectSameFiles(exceptions...)
	testutil.ExpectEqual(s.T, "remaining conflicts", s.getConflicts(s.client.ResolveConflicts(s.Context(), selectRandomItem(s, syncclient.Local, syncclient.Workspace), "")), "")
	s.expectSameFiles(".env")
	s.expectNoSecretInWorkspace()
}
