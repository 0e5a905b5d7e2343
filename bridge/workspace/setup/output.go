package setup

import (
	"bytes"
	"strings"
	"sync"
)

const (
	// retainedBytes is the minimum amount of recent output that is kept. At most twice as much is kept.
	retainedBytes = 512 << 10

	// The limits of wire.SetupStatus.LastLines, which becomes the message of a condition.
	lastLineCount = 20
	lastLineBytes = 2 << 10

	truncationNotice = "[earlier output was discarded]\n"
)

// outputBuffer holds the most recent output. An offset counts all bytes that were ever appended.
type outputBuffer struct {
	mu sync.Mutex
	// startOffset is the offset of data[0].
	startOffset int64
	data        []byte
	// appended is closed and replaced by each append.
	appended chan struct{}
}

func newOutputBuffer() *outputBuffer { return &outputBuffer{appended: make(chan struct{})} }

func (b *outputBuffer) appendText(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, text...)
	if len(b.data) > 2*retainedBytes {
		discarded := len(b.data) - retainedBytes
		b.startOffset, b.data = b.startOffset+int64(discarded), bytes.Clone(b.data[discarded:])
	}
	close(b.appended)
	b.appended = make(chan struct{})
}

func (b *outputBuffer) getEndOffset() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.startOffset + int64(len(b.data))
}

// watchOffset returns a channel that is closed once readFrom(offset) has new output.
func (b *outputBuffer) watchOffset(offset int64) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if offset == b.startOffset+int64(len(b.data)) {
		return b.appended
	}
	closed := make(chan struct{})
	close(closed)
	return closed
}

// readFrom returns the output from offset, and the offset of its end. An offset outside
// the output comes from an earlier daemon process, and selects all of the output.
func (b *outputBuffer) readFrom(offset int64) (text string, endOffset int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	endOffset = b.startOffset + int64(len(b.data))
	if offset < 0 || offset > endOffset {
		offset = 0
	}
	if offset < b.startOffset {
		text, offset = truncationNotice, b.startOffset
	}
	return text + strings.ToValidUTF8(string(b.data[offset-b.startOffset:]), ""), endOffset
}

// getLastLines returns the end of output, within lastLineCount and lastLineBytes.
func getLastLines(output string) string {
	output = strings.TrimRight(output, "\r\n")
	lines := strings.Split(output[max(len(output)-lastLineBytes, 0):], "\n")
	return strings.ToValidUTF8(strings.Join(lines[max(len(lines)-lastLineCount, 0):], "\n"), "")
}
