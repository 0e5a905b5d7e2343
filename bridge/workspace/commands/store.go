package commands

import (
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	recordVersion = 1
	// maxRecordCount is the number of commands whose results are retained.
	maxRecordCount = 256
)

// record is the stored form of a command.
type record struct {
	Version      int          `json:"version"`
	ScriptSHA256 string       `json:"scriptSHA256"`
	Result       wire.Command `json:"result"`
}

func hashText(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// store holds one file for each command.
type store struct{ dir string }

// getPath hashes id, which may be ".." or differ from another id only in case.
func (s store) getPath(id string) string { return filepath.Join(s.dir, hashText(id)+".json") }

// readRecord returns nil if there is no record of id.
func (s store) readRecord(id string) (*record, error) {
	content, err := os.ReadFile(s.getPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	stored := new(record)
	if err == nil {
		err = json.Unmarshal(content, stored)
	}
	if err == nil && stored.Version != recordVersion {
		err = fmt.Errorf("unknown version %d", stored.Version)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the record of command %q: %w", id, err)
	}
	return stored, nil
}

func (s store) writeRecord(scriptHash string, result wire.Command) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	content := wire.MustMarshal(record{Version: recordVersion, ScriptSHA256: scriptHash, Result: result})
	return renameio.WriteFile(s.getPath(result.CommandID), content, 0o600, renameio.WithTempDir(s.dir))
}

// removeOldestRecords keeps the maxRecordCount records that were written last.
func (s store) removeOldestRecords() {
	entries, _ := os.ReadDir(s.dir) // The next command tries again.
	if len(entries) <= maxRecordCount {
		return
	}
	writeTimes := map[string]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			writeTimes[entry.Name()] = info.ModTime()
		}
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return writeTimes[b.Name()].Compare(writeTimes[a.Name()]) })
	for _, entry := range entries[maxRecordCount:] {
		_ = os.Remove(filepath.Join(s.dir, entry.Name()))
	}
}
