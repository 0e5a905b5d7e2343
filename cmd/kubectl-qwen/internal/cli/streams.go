package cli

import (
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/term"

	"qwenworkspace.dev/qwen-workspaces/internal/textdecode"
)

// GetTerminalFD returns the file descriptor of stream if it is a terminal.
func GetTerminalFD(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// IsTerminal reports whether stream is a terminal.
func IsTerminal(stream any) bool {
	_, ok := GetTerminalFD(stream)
	return ok
}

// IsRedirected reports whether stream is a pipe or a regular file.
func IsRedirected(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return stream != nil
	}
	info, err := file.Stat()
	return err == nil && (info.Mode().IsRegular() || info.Mode()&fs.ModeNamedPipe != 0)
}

// ReadText decodes source, and rejects text that is longer than maxBytes.
func ReadText(source io.Reader, maxBytes int) (string, error) {
	text, err := io.ReadAll(io.LimitReader(textdecode.NewReader(source), int64(maxBytes)+1))
	if len(text) > maxBytes {
		return "", fmt.Errorf("the input exceeds the limit of %d bytes", maxBytes)
	}
	return string(text), err
}
