package stdio

import (
	"bufio"
	"io"
	"log/slog"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

const (
	tailLines    = 20
	maxLineBytes = 400
	// readBytes exceeds maxLineBytes, so that a secret that crosses that limit is still redacted.
	readBytes = 8 << 10
)

// frameDumpPrefixes start the messages in which the ACP SDK prints a whole
// frame. A frame may contain a prompt or an MCP server's secrets, and the tail
// of stderr reaches other sessions, the log and the workspace's status.
var frameDumpPrefixes = []string{
	"Error handling request",
	"Error handling notification",
	"Unexpected error during message processing",
	"Failed to parse JSON message",
	"Invalid message",
}

// stderrFilter removes secrets and ignored messages from the agent's stderr.
type stderrFilter struct {
	log             *slog.Logger
	secrets         []string
	ignoredPrefixes []string
}

// readTail logs stderr until EOF, and returns the last tailLines lines.
func (f stderrFilter) readTail(stderr io.Reader) string {
	var tail []string
	isIgnored := false
	for reader := bufio.NewReaderSize(stderr, readBytes); ; {
		line, err := readLineStart(reader)
		// Node indents the rest of an object, up to its closing bracket.
		isIgnored = isIgnored && strings.IndexAny(line, " }]") == 0 ||
			slices.ContainsFunc(f.ignoredPrefixes, func(prefix string) bool { return strings.HasPrefix(line, prefix) })
		if !isIgnored && line != "" {
			line = redact.Text(line, f.secrets...)
			line = strings.ToValidUTF8(line[:min(len(line), maxLineBytes)], "")
			f.log.Debug("Agent stderr", "line", line)
			tail = append(tail[max(len(tail)+1-tailLines, 0):], line)
		}
		if err != nil {
			return strings.Join(tail, "\n")
		}
	}
}

// readLineStart consumes a line and returns as much as the reader's buffer holds.
func readLineStart(reader *bufio.Reader) (string, error) {
	start, more, err := reader.ReadLine()
	line := string(start)
	for more && err == nil {
		_, more, err = reader.ReadLine()
	}
	return line, err
}
