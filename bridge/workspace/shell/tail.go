package shell

import (
	"strings"
	"sync"
	"unicode/utf8"
)

// Tail is an io.Writer that retains the end of its input. Its methods may be called concurrently.
type Tail struct {
	// MaxBytes limits the result of GetText. It must not change after the first write.
	MaxBytes int

	mu         sync.Mutex
	data       []byte // Up to twice MaxBytes, so that trimming is rare.
	totalBytes int
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.totalBytes += len(p)
	if t.data = append(t.data, p...); len(t.data) > 2*t.MaxBytes {
		t.data = t.data[:copy(t.data, t.data[len(t.data)-t.MaxBytes:])]
	}
	return len(p), nil
}

// GetText returns the last MaxBytes bytes as valid UTF-8, and whether earlier bytes were discarded.
func (t *Tail) GetText() (text string, isTruncated bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept, isTruncated := t.data[max(len(t.data)-t.MaxBytes, 0):], t.totalBytes > t.MaxBytes
	for isTruncated && len(kept) > 0 && !utf8.RuneStart(kept[0]) {
		kept = kept[1:]
	}
	return strings.ToValidUTF8(string(kept), "\uFFFD"), isTruncated
}
