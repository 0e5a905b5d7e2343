// Package termescape makes untrusted text safe to show on a terminal.
//
// A character that could move the cursor, start an escape sequence or reorder
// a line is shown as its \uXXXX escape. JSON therefore stays valid JSON.
package termescape

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// EscapeText keeps line breaks and tabs, and escapes every other control character.
func EscapeText(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if needsEscape(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// EscapeLine is EscapeText for one line: it replaces each run of whitespace with one space.
func EscapeLine(text string) string {
	return EscapeText(strings.Join(strings.Fields(text), " "))
}

func needsEscape(r rune) bool {
	isBidiControl := r >= 0x202a && r <= 0x202e || r >= 0x2066 && r <= 0x2069
	return isBidiControl || unicode.IsControl(r) && r != '\n' && r != '\t'
}

// Writer applies EscapeText to complete lines, so that no character is split between two writes.
type Writer struct {
	out     io.Writer
	partial []byte
}

// NewWriter returns a Writer, which must be closed.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

// Write buffers the bytes after the last newline.
func (w *Writer) Write(p []byte) (int, error) {
	end := bytes.LastIndexByte(p, '\n') + 1
	var err error
	if end > 0 {
		w.partial = append(w.partial, p[:end]...)
		err = w.Close()
	}
	w.partial = append(w.partial, p[end:]...)
	return len(p), err
}

// Close flushes the buffer.
func (w *Writer) Close() error {
	_, err := io.WriteString(w.out, EscapeText(string(w.partial)))
	w.partial = w.partial[:0]
	return err
}

// EndLine flushes the buffer, and terminates the last line if it is partial.
func (w *Writer) EndLine() error {
	if len(w.partial) > 0 {
		w.partial = append(w.partial, '\n')
	}
	return w.Close()
}
