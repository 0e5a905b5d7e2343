package jsonrpc

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

// chunkedReader is a reader that returns at most size bytes per call.
type chunkedReader struct {
	io.Reader
	size int
}

func (p chunkedReader) Read(b []byte) (int, error) { return p.Reader.Read(b[:min(len(b), p.size)]) }

func readAll(input string, chunkSize, maxLine int) (kept string, skipped int) {
	reader := LineReader{source: chunkedReader{strings.NewReader(input), chunkSize}, maxLine: maxLine}
	var lines bytes.Buffer
	for {
		batch, err := reader.ReadLines()
		if errors.Is(err, ErrLineTooLong) {
			skipped++
			continue
		} else if err != nil {
			return lines.String(), skipped
		}
		lines.Write(batch)
	}
}

func TestLineLargerThanBufferIsReturnedIntact(t *testing.T) {
	input := "a\n" + strings.Repeat("x", 5*readBufferBytes) + "\nb\n"
	if kept, skipped := readAll(input, 70_000, len(input)); kept != input || skipped != 0 {
		t.Errorf("kept %d of %d bytes, and skipped %d lines", len(kept), len(input), skipped)
	}
}

func FuzzLineReader(f *testing.F) {
	f.Add("one\ntwo\nfar too long a line\nthree\ntorn", uint8(3), uint8(5))
	f.Add("12345\n123456\n\n", uint8(200), uint8(5))
	f.Fuzz(func(t *testing.T, input string, chunkSize, maxLine uint8) {
		var expected strings.Builder
		expectedSkipped := 0
		for line := range strings.Lines(input) {
			if text, whole := strings.CutSuffix(line, "\n"); whole && len(text) > int(maxLine) {
				expectedSkipped++
			} else if len(text) <= int(maxLine) {
				expected.WriteString(line)
			}
		}
		if kept, skipped := readAll(input, int(chunkSize)+1, int(maxLine)); kept != expected.String() || skipped != expectedSkipped {
			t.Errorf("kept %q and skipped %d, expected %q and %d", kept, skipped, &expected, expectedSkipped)
		}
	})
}
