package gitrepo

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
)

const sha256IDLength = 2 * sha256.Size

// WorkTree is a recorded working tree.
type WorkTree struct {
	// Tree holds the files that are tracked or not ignored, with a pointer for each LFS file.
	Tree string
	// LFSFiles holds, by path, each LFS file that differs from the base and that has its content in the working tree.
	LFSFiles map[string]gitlfs.Pointer
	// UntrackedRepositories lists the repositories that are not submodules. Tree omits them.
	UntrackedRepositories []string
}

// candidate is a file that may differ from the base.
type candidate struct {
	// mode is empty for an untracked file.
	mode string
	// baseID is empty or zeros if the base lacks the file.
	baseID string
	// isStaged is true if the index entry is up to date.
	isStaged bool
}

// RecordWorkTree is `git add --all` and `git write-tree` with a built-in LFS filter. An LFS
// file that was committed without the filter after the commit base also becomes a pointer.
func (x Index) RecordWorkTree(ctx context.Context, base string) (WorkTree, error) {
	workTree := WorkTree{LFSFiles: map[string]gitlfs.Pointer{}}
	candidates, err := x.collectCandidates(ctx, base, &workTree)
	if err != nil {
		return workTree, err
	}
	paths := slices.Sorted(maps.Keys(candidates))
	lfsPaths, err := x.SelectLFSPaths(ctx, paths, false)
	if err != nil {
		return workTree, err
	}
	var (
		pathsToAdd   []string
		lfsEntries   = Entries{}
		pointerBlobs strings.Builder
	)
	for _, path := range paths {
		file := candidates[path]
		var (
			pointer    *gitlfs.Pointer
			equalsBase bool
		)
		if lfsPaths[path] {
			if pointer, equalsBase, err = hashLFSFile(filepath.Join(x.repo.Dir, path), &file, len(base)); err != nil {
				return workTree, err
			}
		}
		if pointer == nil {
			if !file.isStaged {
				pathsToAdd = append(pathsToAdd, path)
			}
			continue
		}
		if equalsBase { // The base has the raw content, so the file is unchanged.
			lfsEntries[path] = Entry{Mode: file.mode, ID: file.baseID}
			continue
		}
		text := pointer.Encode()
		blobHash := newBlobHash(len(base), int64(len(text)))
		blobHash.Write(text)
		lfsEntries[path] = Entry{Mode: file.mode, ID: hex.EncodeToString(blobHash.Sum(nil))}
		if lfsEntries[path].ID != file.baseID {
			workTree.LFSFiles[path] = *pointer
			fmt.Fprintf(&pointerBlobs, "blob\ndata %d\n%s\n", len(text), text)
		}
	}
	if pointerBlobs.Len() > 0 {
		if _, err := x.repo.RunWithInput(ctx, pointerBlobs.String(), "fast-import", "--quiet"); err != nil {
			return workTree, err
		}
	}
	if _, err := x.repo.RunWithInput(ctx, JoinNUL(pathsToAdd), "update-index", "--add", "--remove", "--replace", "-z", "--stdin"); err != nil {
		return workTree, err
	}
	workTree.Tree, err = x.WriteTree(ctx, lfsEntries)
	return workTree, err
}

// collectCandidates also removes the deleted files from the index, and sets workTree.UntrackedRepositories.
func (x Index) collectCandidates(ctx context.Context, base string, workTree *WorkTree) (map[string]candidate, error) {
	staged, err := x.repo.runRawDiff(ctx, "diff-index", "--cached", "-z", base, "--")
	if err != nil {
		return nil, err
	}
	dirty, err := x.listDirtyFiles(ctx)
	if err != nil {
		return nil, err
	}
	candidates, baseIDs, deleted := map[string]candidate{}, map[string]string{}, Entries{}
	for _, change := range staged {
		if baseIDs[change.Path] = change.Old.ID; change.New.IsRegular() {
			candidates[change.Path] = candidate{mode: change.New.Mode, baseID: change.Old.ID, isStaged: true}
		}
	}
	for _, change := range dirty {
		if change.New.Exists() {
			candidates[change.Path] = candidate{mode: change.New.Mode, baseID: cmp.Or(baseIDs[change.Path], change.Old.ID)}
		} else {
			deleted[change.Path] = change.New
			delete(candidates, change.Path)
		}
	}
	if err := x.SetEntries(ctx, deleted); err != nil {
		return nil, err
	}
	untracked, err := x.repo.Run(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	for _, path := range SplitNUL(untracked) {
		if dir, isRepository := strings.CutSuffix(path, "/"); isRepository {
			workTree.UntrackedRepositories = append(workTree.UntrackedRepositories, dir)
		} else {
			candidates[path] = candidate{baseID: baseIDs[path]}
		}
	}
	return candidates, err
}

// hashLFSFile returns the pointer of the file at path, and whether its raw content is the blob
// file.baseID. It sets file.mode if that is empty. The pointer is nil for a file that is stored
// verbatim: one that is empty, not regular or already a pointer.
func hashLFSFile(path string, file *candidate, idLength int) (_ *gitlfs.Pointer, equalsBase bool, err error) {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, false, nil //nolint:nilerr // git handles a file that has disappeared.
	}
	content, err := os.Open(path)
	if err != nil {
		return nil, false, err
	}
	defer content.Close()
	reader := bufio.NewReader(content)
	if prefix, _ := reader.Peek(gitlfs.MaxPointerBytes); gitlfs.HasPointerPrefix(prefix) {
		return nil, false, nil
	}
	blobHash := newBlobHash(idLength, info.Size())
	pointer, err := gitlfs.ComputePointer(io.TeeReader(reader, blobHash))
	if file.mode == "" {
		if file.mode = ModeRegular; info.Mode()&0o100 != 0 {
			file.mode = ModeExecutable
		}
	}
	return &pointer, hex.EncodeToString(blobHash.Sum(nil)) == file.baseID, err
}

// newBlobHash returns the hash that yields a blob's ID once size bytes are written to it.
func newBlobHash(idLength int, size int64) hash.Hash {
	blobHash := sha1.New()
	if idLength == sha256IDLength {
		blobHash = sha256.New()
	}
	fmt.Fprintf(blobHash, "blob %d\x00", size)
	return blobHash
}
