package qwen

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf16"
)

// GetHomeDir returns the directory of Qwen Code's user settings, memory and credentials.
func GetHomeDir() string { return expandHome(cmp.Or(os.Getenv("QWEN_HOME"), "~/.qwen")) }

func expandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, _ := os.UserHomeDir()
		path = filepath.Join(cmp.Or(home, os.TempDir()), path[1:])
	}
	return path
}

// RepairTranscript terminates the last line of a session's transcript after a
// partial write. Otherwise the next record would be appended to the fragment,
// and a later restore would find no history. A missing transcript is not an error.
func RepairTranscript(cwd, sessionID string) error {
	path, isValid := getTranscriptPath(cwd, sessionID)
	if !isValid {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()

	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	var last [1]byte
	if _, err := file.ReadAt(last[:], info.Size()-1); err != nil || last[0] == '\n' {
		return err
	}
	_, err = file.WriteString("\n")
	return err
}

// getTranscriptPath returns the file of a session's transcript. isValid is false for an id that Qwen Code never assigns.
func getTranscriptPath(cwd, sessionID string) (path string, isValid bool) {
	path = filepath.Join(expandHome(cmp.Or(os.Getenv("QWEN_RUNTIME_DIR"), GetHomeDir())), "projects", encodeProjectName(cwd), "chats", sessionID+".jsonl")
	return path, !strings.ContainsAny(sessionID, "/\x00")
}

// encodeProjectName returns Qwen Code's directory name for the transcripts of cwd, one byte per UTF-16 unit.
func encodeProjectName(cwd string) string {
	var name []byte
	for _, unit := range utf16.Encode([]rune(cwd)) {
		if 'a' <= unit && unit <= 'z' || 'A' <= unit && unit <= 'Z' || '0' <= unit && unit <= '9' {
			name = append(name, byte(unit))
		} else {
			name = append(name, '-')
		}
	}
	return string(name)
}

const maxFileBytes = 1 << 20

var errNotSmallFile = errors.New("not a regular file of at most 1 MiB")

// readSmallFile reads a file that a repository may have linked to a pipe or a device.
func readSmallFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, errNotSmallFile
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Files in /proc report size 0, so the limit keeps a symlink from exposing the daemon's own.
	return io.ReadAll(io.LimitReader(file, info.Size()))
}
