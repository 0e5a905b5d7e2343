package transcript

import (
	"bufio"
	"io"
	"time"
)

// typeAheadWindow is how long input is discarded before a dialog opens.
const typeAheadWindow = 200 * time.Millisecond

// terminalInput reads the user's lines. The zero value is a closed terminal.
type terminalInput struct {
	source io.Reader
	// lines is nil until the first dialog, because a background job is stopped as soon as it reads.
	lines <-chan string
}

// discardTypeAhead prevents earlier input from answering the next dialog, and reports whether the terminal is open.
func (t *terminalInput) discardTypeAhead() (isOpen bool) {
	if t.source == nil {
		return false
	}
	if t.lines == nil {
		t.lines = startReadingLines(t.source)
	}
	for deadline := time.After(typeAheadWindow); ; {
		select {
		case _, ok := <-t.lines:
			if !ok {
				*t = terminalInput{}
				return false
			}
		case <-deadline:
			return true
		}
	}
}

func startReadingLines(source io.Reader) <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(source); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	return lines
}
