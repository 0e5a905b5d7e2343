package merge

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// localFile is the state of a path in the working tree.
type localFile struct {
	// Entry is what git would record for the file.
	gitrepo.Entry
	// path is relative to the repository, and checkoutPath to the checkout.
	path, checkoutPath string
	// info is nil if the file is missing.
	info        fs.FileInfo
	fingerprint fingerprint
	// isUnreadable is true for a file that lacks permissions, or is a pipe, a socket or a device.
	isUnreadable bool
	// isConverted is true if the blob differs from the file, as in its line endings.
	isConverted bool
	// lfsPointer is set if the file is the content of an LFS pointer.
	lfsPointer *gitlfs.Pointer
}

// readLocalFiles adds the paths of changes to r.files. It runs git only for files that match neither side.
func (r *repository) readLocalFiles(ctx context.Context, changes []gitrepo.Change) error {
	editedFiles := gitrepo.Entries{}
	for _, change := range changes {
		file, err := r.readLocalFile(ctx, change)
		if err != nil {
			return err
		}
		r.files[change.Path] = file
		if file.Exists() && file.lfsPointer == nil && file.ID != change.Old.ID && file.ID != change.New.ID {
			editedFiles[change.Path] = change.Old
		}
	}
	return r.storeLocalFiles(ctx, editedFiles)
}

func (r *repository) readLocalFile(ctx context.Context, change gitrepo.Change) (*localFile, error) {
	tree := r.plan.tree
	file := &localFile{Entry: r.absent, path: change.Path, checkoutPath: r.getCheckoutPath(change.Path)}
	info, err := tree.statFile(file.checkoutPath)
	if file.isUnreadable = errors.Is(err, fs.ErrPermission) || info != nil && info.Mode().Type()&^fs.ModeSymlink != 0; file.isUnreadable {
		return file, nil
	}
	if info == nil || tree.hasOtherCase(file.checkoutPath) {
		return file, err
	}
	file.info = info
	blobHash := sha1.New()
	if len(r.absent.ID) == hex.EncodedLen(sha256.Size) {
		blobHash = sha256.New()
	}
	fmt.Fprintf(blobHash, "blob %d\x00", info.Size())
	prefix := make(prefixWriter, 0, gitlfs.MaxPointerBytes)
	file.fingerprint, err = tree.readFingerprint(file.checkoutPath, info, io.MultiWriter(blobHash, &prefix))
	if file.isUnreadable = errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist); file.isUnreadable {
		return file, nil
	} else if err != nil {
		return nil, err
	}
	file.Entry = gitrepo.Entry{Mode: r.getLocalMode(ctx, info, change), ID: hex.EncodeToString(blobHash.Sum(nil))}
	if file.ID == change.Old.ID || file.ID == change.New.ID || !file.IsRegular() || info.Size() == 0 {
		return file, nil
	}
	if gitlfs.HasPointerPrefix(prefix) {
		r.pointerTexts[file.ID] = prefix
		return file, nil
	}
	return file, r.convertLFSFile(ctx, file, change)
}

// getLocalMode takes from change what the file system cannot represent.
func (r *repository) getLocalMode(ctx context.Context, info fs.FileInfo, change gitrepo.Change) string {
	mode, expected := gitrepo.ModeRegular, change.Old
	if !expected.Exists() {
		expected = change.New
	}
	if info.Mode()&0o100 != 0 {
		mode = gitrepo.ModeExecutable
	}
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		return gitrepo.ModeSymlink
	case expected.Mode == gitrepo.ModeSymlink && r.isSettingDisabled(ctx, "core.symlinks"),
		expected.IsRegular() && expected.Mode != mode && r.isSettingDisabled(ctx, "core.fileMode"):
		return expected.Mode
	}
	return mode
}

func (r *repository) isSettingDisabled(ctx context.Context, key string) bool {
	if _, isCached := r.settings[key]; !isCached {
		r.settings[key] = !r.Repo.ReadBoolSetting(ctx, key, true)
	}
	return r.settings[key]
}

// storeLocalFiles writes the blobs of the files in baseEntries, and sets their IDs.
// git needs each file's base entry to decide whether to convert its line endings.
func (r *repository) storeLocalFiles(ctx context.Context, baseEntries gitrepo.Entries) error {
	if len(baseEntries) == 0 {
		return nil
	}
	if err := r.redirectObjects(ctx); err != nil {
		return err
	}
	index := r.plan.scratch.NewIndex(r.Repo)
	if err := index.SetEntries(ctx, baseEntries); err != nil {
		return err
	}
	stored, err := index.AddFiles(ctx, slices.Sorted(maps.Keys(baseEntries)))
	if err != nil {
		return err
	}
	for filePath := range baseEntries {
		// A file that was saved since it was read no longer has its fingerprint, so Apply rejects it.
		if file := r.files[filePath]; stored[filePath].ID != "" {
			file.isConverted, file.ID = file.ID != stored[filePath].ID, stored[filePath].ID
		}
	}
	return nil
}

// prefixWriter keeps as many bytes as its capacity holds.
type prefixWriter []byte

func (w *prefixWriter) Write(p []byte) (int, error) {
	*w = append(*w, p[:min(len(p), cap(*w)-len(*w))]...)
	return len(p), nil
}
