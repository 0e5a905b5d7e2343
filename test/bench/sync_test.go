//go:build bench && linux

package bench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

// TestSyncLatency prints the time that `connect --sync` takes for a one-file change, as multiples of `git status`.
// Both include the turn's checkpoint, and the two checkouts share the machine.
func TestSyncLatency(t *testing.T) {
	fileCounts := []int{20_000, 200_000}
	if testing.Short() {
		fileCounts = []int{200}
	}
	fmt.Print("\n| Files | `git status` | Turn's end to the local file and the reply | Prompt with a local edit to the first chunk | First sync |\n|--:|--:|--:|--:|--:|\n")
	for _, fileCount := range fileCounts {
		t.Run(fmt.Sprint(fileCount), func(t *testing.T) {
			testutil.RequireNoError(t, recoverError(func() { measureSync(t, fileCount) }))
		})
	}
}

// syncedEditor is an editor's end of a connector.
type syncedEditor struct {
	in        io.Writer
	out       *bufio.Reader
	sessionID string
}

func startSyncedEditor(t *testing.T, daemonURL, dir string) *syncedEditor {
	stdin, in := io.Pipe()
	out, stdout := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The error reports the pipes that the cleanup closes.
		_ = connector.Run(context.Background(), stdin, stdout, connector.Options{Resolver: client.Static(daemonURL, testdaemon.Token), Sync: true})
	}()
	t.Cleanup(func() {
		in.Close()
		out.Close()
		<-done
	})
	e := &syncedEditor{in: in, out: bufio.NewReader(out)}
	e.sendMessage(`"id":1,"method":"initialize","params":{"protocolVersion":1}`)
	e.sendMessage(`"id":2,"method":"session/new","params":{"cwd":%q,"mcpServers":[]}`, dir)
	e.sessionID = jsonedit.String(e.readUntil(`"id":2`), "result", "sessionId")
	return e
}

func (e *syncedEditor) sendMessage(format string, args ...any) {
	testutil.Must(fmt.Fprintf(e.in, `{"jsonrpc":"2.0",`+format+"}\n", args...))
}

func (e *syncedEditor) sendPrompt(text string) {
	e.sendMessage(`"id":3,"method":"session/prompt","params":{"sessionId":%q,"prompt":[%s]}`, e.sessionID, wire.TextBlock(text))
}

func (e *syncedEditor) readUntil(text string) jsontext.Value {
	for {
		if line := testutil.Must(e.out.ReadBytes('\n')); bytes.Contains(line, []byte(text)) {
			return line
		}
	}
}

func measureSync(t *testing.T, fileCount int) {
	workspace, local := createCheckout(t, fileCount), t.TempDir()
	testgit.RunScript(t, local, "cp -a "+workspace+"/. .; git status")
	daemon := newCheckpointClient(t, qwend, workspace)
	daemon.waitForCheckpoint()
	editor := startSyncedEditor(t, daemon.server.url, local)
	firstSync := measureWallTime(1, func() {
		editor.sendPrompt("/sync")
		editor.readUntil("stopReason")
	})

	var status, toLocalFile, toAgent []float64
	for round := range 1 + scaleForShortRun(20) {
		// editFile returns a function that checks the file's copy in the other checkout.
		editFile := func(name, dir, otherDir string) (checkCopy func()) {
			name = filepath.Join("area0", "package0", name)
			content := fmt.Sprint(name, round) // The other side does not have this blob yet.
			panicOnError(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
			return func() {
				testutil.ExpectEqual(t, name, string(testutil.Must(os.ReadFile(filepath.Join(otherDir, name)))), content)
			}
		}
		status = append(status, measureWallTime(1, func() { panicOnError(exec.Command("git", "-C", workspace, "status").Run()) }))
		checkCopy := editFile("file1.go", local, workspace)
		toAgent = append(toAgent, measureWallTime(1, func() {
			editor.sendPrompt("@say started\n@wait")
			editor.readUntil("started")
		}))
		checkCopy()
		daemon.waitForCheckpoint()
		checkCopy = editFile("file2.go", workspace, local)
		toLocalFile = append(toLocalFile, measureWallTime(1, func() {
			editor.sendMessage(`"method":"session/cancel","params":{"sessionId":%q}`, editor.sessionID)
			editor.readUntil("stopReason")
		}))
		checkCopy()
	}
	statusTime := computeQuantile(status, 0.5)
	fmt.Printf("| %d | %s ms |", fileCount, formatNumber(statusTime/1000))
	for _, samples := range [][]float64{toLocalFile, toAgent} {
		median := computeQuantile(samples, 0.5)
		fmt.Printf(" %.2f (%s ms) |", median/statusTime, formatNumber(median/1000))
	}
	fmt.Printf(" %s ms |\n", formatNumber(firstSync/1000))
}
