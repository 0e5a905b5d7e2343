//go:build conformance

package realagent

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// listFilesContaining returns the regular files under dirs that contain text.
func listFilesContaining(t *testing.T, text string, dirs ...string) (paths []string) {
	for _, dir := range dirs {
		testutil.RequireNoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
					paths = append(paths, path)
				}
			}
			return nil
		}))
	}
	return paths
}

func TestDeletedSessionLeavesNoTextInDaemonOrAgent(t *testing.T) {
	t.Parallel()
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		home := t.TempDir()
		f := newFixture(t, testdaemon.Options{Agent: agent, Env: []string{"QWEN_HOME=" + home}})
		loaded, damaged := f.createSession(t, ""), f.createSession(t, "")
		f.runTurn(t, damaged, "@pong confidential")
		testutil.RequireNoError(t, f.client.CloseSession(newContext(t), damaged))
		transcripts := testutil.Must(filepath.Glob(filepath.Join(home, "projects", "*", "chats", damaged+".jsonl")))
		testutil.ExpectEqual(t, "transcripts of the closed session", len(transcripts), 1)
		testutil.WriteFile(t, transcripts[0], "{garbage confidential")
		for _, prompt := range []string{"@pong confidential", "/clear", "@pong confidential"} {
			f.runTurn(t, loaded, prompt)
		}

		result := testutil.Must(f.client.DeleteSessions(newContext(t), wire.DeleteSessionsParams{SessionIDs: []string{loaded, damaged}}))
		testutil.ExpectEqual(t, "removed sessions", len(result.Removed), 2)
		f.Stop()
		if paths := listFilesContaining(t, "confidential", home, f.StateDir); len(paths) > 0 {
			t.Errorf("files with the text of a deleted session: %q", paths)
		}
	})
}
