package snapshot

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// The limits of the files that are read into memory.
const (
	maxCapturedFiles = 256
	maxCapturedBytes = 4 << 20
)

// indexUpdate holds the entries that are to be removed from the index and added to it.
type indexUpdate struct {
	removedPaths, addedPaths []string
	// captured, if not nil, holds the content of addedPaths. The working tree may then change before the update
	// is applied, so that a prompt does not wait for git to rewrite a large index because of a few edits.
	captured map[string]capturedFile
}

// capturedFile is zero for a file that could not be read.
type capturedFile struct{ mode, content string }

// captureFiles returns the content of paths, or nil if that exceeds the limits or is unreadable.
func (t *tracker) captureFiles(paths []string) map[string]capturedFile {
	if len(paths) > maxCapturedFiles || t.store.options.NormalizeLineEndings {
		return nil
	}
	files, remainingBytes := map[string]capturedFile{}, maxCapturedBytes
	for _, filePath := range paths {
		file := t.captureFile(filePath, remainingBytes)
		if file.mode == "" {
			return nil
		}
		files[filePath], remainingBytes = file, remainingBytes-len(file.content)
	}
	return files
}

func (t *tracker) captureFile(filePath string, maxBytes int) capturedFile {
	filePath = filepath.Join(t.repo.Dir, filePath)
	info, err := os.Lstat(filePath)
	switch {
	case err != nil || info.Size() > int64(maxBytes):
	case info.Mode().Type() == fs.ModeSymlink:
		if target, err := os.Readlink(filePath); err == nil {
			return capturedFile{gitrepo.ModeSymlink, target}
		}
	case info.Mode().IsRegular():
		if content, err := os.ReadFile(filePath); err == nil && info.Mode()&0o100 != 0 {
			return capturedFile{gitrepo.ModeExecutable, string(content)}
		} else if err == nil {
			return capturedFile{gitrepo.ModeRegular, string(content)}
		}
	}
	return capturedFile{}
}

// applyPendingUpdate updates the index from the working tree, which also stores the files'
// metadata, and then replaces each entry whose file has changed since it was captured.
func (t *tracker) applyPendingUpdate(ctx context.Context) error {
	update := t.pending
	t.pending = indexUpdate{}
	if err := t.changeEntries(ctx, update.removedPaths, nil); err != nil {
		return err
	}
	addErr := t.changeEntries(ctx, nil, update.addedPaths)
	if update.captured == nil {
		return addErr
	}
	entries := gitrepo.Entries{}
	for filePath, file := range update.captured {
		if addErr != nil || t.captureFile(filePath, len(file.content)) != file {
			id, err := t.repo.RunWithInput(ctx, file.content, "hash-object", "-w", "--stdin")
			if err != nil {
				return err
			}
			entries[filePath] = gitrepo.Entry{Mode: file.mode, ID: id}
		}
	}
	return t.repo.SetEntries(ctx, entries)
}
