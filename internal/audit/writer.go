package audit

import (
	"io"
	"log/slog"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// maxPendingBytes limits the lines that wait for a blocked output.
const maxPendingBytes = 8 << 20

// asyncWriter writes lines in order on another goroutine, because a parent process may never read the daemon's output.
type asyncWriter struct {
	output io.Writer
	logger *slog.Logger
	// encodeLoss returns the line that marks a gap of count lines.
	encodeLoss func(count int) []byte
	writers    syncutil.Counter

	mu           sync.Mutex
	pending      [][]byte
	pendingBytes int
	lostCount    int
	isWriting    bool
}

func (w *asyncWriter) enqueueLine(line []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pendingBytes+len(line) > maxPendingBytes {
		w.countLossLocked(1, "the output is blocked")
		return
	}
	w.pending, w.pendingBytes = append(w.pending, line), w.pendingBytes+len(line)
	if !w.isWriting {
		w.isWriting = true
		w.writers.Add(1)
		go w.writePending()
	}
}

func (w *asyncWriter) writePending() {
	defer w.writers.Add(-1)
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.pending) > 0 {
		lines, reportedCount := w.pending, w.lostCount
		w.pending, w.pendingBytes = nil, 0
		w.mu.Unlock()
		err := w.writeLines(lines, reportedCount)
		w.mu.Lock()
		if err != nil {
			w.countLossLocked(len(lines), err.Error())
		} else {
			w.lostCount -= reportedCount
		}
	}
	w.isWriting = false
}

// writeLines writes each line separately. A short line is then atomic on a pipe that also carries the daemon's log.
func (w *asyncWriter) writeLines(lines [][]byte, lostCount int) error {
	if lostCount > 0 {
		lines = append(lines, w.encodeLoss(lostCount))
	}
	for _, line := range lines {
		if _, err := w.output.Write(line); err != nil {
			return err
		}
	}
	return nil
}

func (w *asyncWriter) countLossLocked(count int, cause string) {
	if w.lostCount == 0 {
		go w.logger.Error("Audit lines are being lost", "cause", cause) // The log may share the blocked output.
	}
	w.lostCount += count
}
