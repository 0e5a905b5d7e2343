//go:build bench && linux

package bench

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

var qwendWithoutCheckpoints = &product{"qwend without checkpoints", func(t *testing.T, s *server) (args, env []string) {
	args, env = qwend.command(t, s)
	return slices.Insert(args, 2, "--max-checkpoint-bytes=0"), env
}, allTransports}

// createCheckout returns a packed git repository with fileCount committed files.
func createCheckout(t *testing.T, fileCount int) string {
	dir := t.TempDir()
	createFileTree(dir, fileCount)
	// git compares a file by content until the index is newer than it.
	testgit.RunScript(t, dir, "find . -type f -exec touch -d '1 hour ago' {} +; git init -q; git add -A; git -c gc.auto=0 commit -qm initial; git gc -q")
	return dir
}

// TestCheckpointCost prints the time that checkpoints add to a turn, as multiples of `git status` in the same checkout.
func TestCheckpointCost(t *testing.T) {
	fileCounts := []int{200, 20_000, 200_000}
	if testing.Short() {
		fileCounts = fileCounts[:1]
	}
	fmt.Print("\n| Files | `git status` | Before the prompt | The same after an edit | Before the reply | Reply to `turn_changes` | First checkpoint |\n|--:|--:|--:|--:|--:|--:|--:|\n")
	for _, fileCount := range fileCounts {
		t.Run(fmt.Sprint(fileCount), func(t *testing.T) {
			testutil.RequireNoError(t, recoverError(func() { measureCheckpoints(t, fileCount) }))
		})
	}
}

// checkpointClient times the turns of one session.
type checkpointClient struct {
	*session
	t      *testing.T
	server *server
}

func newCheckpointClient(t *testing.T, p *product, dir string) checkpointClient {
	s := launchServer(t, p, dir)
	return checkpointClient{dialREST(t.Context(), s), t, s}
}

// waitForCheckpoint returns when the daemon has no checkpoint in progress.
func (c checkpointClient) waitForCheckpoint() {
	_, _ = fetchBody(c.t.Context(), http.MethodGet, c.server.url+"/workspace/turns?limit=1", "") // It fails without checkpoints.
}

// turnTimes holds the durations of a turn's phases, in µs.
type turnTimes struct{ toFirstChunk, toReply, toChanges float64 }

// timeTurn runs a turn in which editFile is called. The agent replies when the turn is cancelled.
func (c checkpointClient) timeTurn(editFile func()) (times turnTimes) {
	c.waitUntil(func() bool { c.expectedChunkCount = c.chunkCount; return true })
	c.promptCount++
	times.toFirstChunk = measureWallTime(1, func() {
		c.send(fmt.Sprintf(`"prompt":[%s]`, wire.TextBlock("@chunks 1 @wait")))
		c.waitUntil(func() bool { return c.chunkCount > c.expectedChunkCount })
	})
	c.waitForCheckpoint()
	editFile()
	times.toReply = measureWallTime(1, func() {
		testutil.Must(fetchBody(c.t.Context(), http.MethodPost, c.server.url+"/session/"+c.id+"/cancel", "{}"))
		c.waitUntil(func() bool { return c.turnEndCount >= c.promptCount })
	})
	times.toChanges = measureWallTime(1, c.waitForCheckpoint)
	return times
}

// measureCheckpoints alternates between git and the daemons, so that a change of the machine's speed affects all.
func measureCheckpoints(t *testing.T, fileCount int) {
	dir, editCount := createCheckout(t, fileCount), 0
	editFile := func() {
		editCount++
		panicOnError(os.WriteFile(filepath.Join(dir, "area0", "package0", "file1.go"), fmt.Append(nil, editCount), 0o600))
	}
	baseline := newCheckpointClient(t, qwendWithoutCheckpoints, dir)
	measured := newCheckpointClient(t, qwend, dir)
	measured.waitForCheckpoint()
	firstCheckpoint := toMicroseconds(time.Since(measured.server.started))

	var status, beforePrompt, afterEdit, beforeReply, toChanges []float64
	for range 1 + scaleForShortRun(10) {
		status = append(status, measureWallTime(1, func() { panicOnError(exec.Command("git", "-C", dir, "status").Run()) }))
		without, with := baseline.timeTurn(func() {}), measured.timeTurn(editFile)
		editFile()
		edited := measured.timeTurn(func() {})
		beforePrompt, afterEdit = append(beforePrompt, with.toFirstChunk-without.toFirstChunk), append(afterEdit, edited.toFirstChunk-without.toFirstChunk)
		beforeReply, toChanges = append(beforeReply, with.toReply-without.toReply), append(toChanges, with.toChanges)
	}
	statusTime := computeQuantile(status, 0.5)
	fmt.Printf("| %d | %s ms |", fileCount, formatNumber(statusTime/1000))
	for _, samples := range [][]float64{beforePrompt, afterEdit, beforeReply, toChanges} {
		median := computeQuantile(samples, 0.5)
		fmt.Printf(" %.2f (%s ms) |", median/statusTime, formatNumber(median/1000))
	}
	fmt.Printf(" %s ms |\n", formatNumber(firstCheckpoint/1000))
}
