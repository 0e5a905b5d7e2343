package merge

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gofrs/flock"
)

const (
	// stagingPrefix starts the name of a transaction's directory. It is in the
	// working tree, so that it is on the same file system as the files.
	stagingPrefix = ".qwen-merge-"
	// backupPrefix replaces stagingPrefix if a rollback leaves backups in the directory.
	backupPrefix = ".qwen-backup-"

	ignoreFileName = ".gitignore"
	lockFileName   = "lock"
)

// operation is an update as the transaction sees it. An empty fingerprint stands for no file.
type operation struct {
	path                           string
	oldFingerprint, newFingerprint fingerprint
}

// transaction replaces files by moving them. While its journal exists, it is not committed.
type transaction struct {
	tree workTree
	// dir holds the journal, the new files and the backups of the old files.
	dir string
	// lock is held while the transaction's process is alive.
	lock       *flock.Flock
	operations []operation
	// stagedFiles are the new regular files, which are flushed to disk before the journal takes effect.
	stagedFiles []string
	// backups holds, by operation index, the metadata of each backup when it was verified.
	backups map[int]fs.FileInfo
}

// afterStep is called wherever a kill leaves the files in a different state. Tests replace it.
var afterStep = func() {}

func newTransaction(tree workTree, dir string) *transaction {
	return &transaction{tree: tree, dir: dir, lock: flock.New(filepath.Join(tree.Name(), dir, lockFileName)), backups: map[int]fs.FileInfo{}}
}

func beginTransaction(tree workTree) (*transaction, error) {
	t := newTransaction(tree, stagingPrefix+rand.Text())
	if err := tree.Mkdir(t.dir, fs.ModePerm); err != nil {
		return nil, err
	}
	err := tree.WriteFile(path.Join(t.dir, ignoreFileName), []byte("*\n"), 0o600)
	if err == nil {
		err = t.lock.Lock()
	}
	if err != nil {
		return nil, errors.Join(err, t.removeDir())
	}
	return t, nil
}

func (t *transaction) getStagedPath(index int) string { return t.dir + "/new" + strconv.Itoa(index) }

func (t *transaction) getBackupPath(index int) string { return t.dir + "/old" + strconv.Itoa(index) }

func (t *transaction) commitChanges() error {
	if err := t.writeJournal(); err != nil {
		return err
	}
	// Deletions come first, because a file may replace a directory and the reverse.
	for _, isDeletion := range []bool{true, false} {
		for i, op := range t.operations {
			if isDeletion != (op.newFingerprint == "") {
				continue
			}
			if err := t.applyOperation(i, op); err != nil {
				return newWriteConflictError(op.path, err)
			}
		}
	}
	t.syncParents()
	// A process that had a file open can have written to its backup.
	for i, verified := range t.backups {
		if info, err := t.tree.Lstat(t.getBackupPath(i)); err != nil || info.Size() != verified.Size() || !info.ModTime().Equal(verified.ModTime()) {
			return newConflictError(t.operations[i].path, reasonSaved)
		}
	}
	if err := t.removeJournal(); err != nil {
		return err
	}
	for _, op := range t.operations {
		if op.newFingerprint == "" {
			t.tree.removeEmptyParents(op.path)
		}
	}
	return nil
}

// applyOperation verifies the old file after it has moved it, so that no save can fall between the two.
func (t *transaction) applyOperation(index int, op operation) error {
	afterStep()
	if op.oldFingerprint != "" {
		if info, _ := t.tree.statFile(op.path); info == nil {
			return newConflictError(op.path, reasonSaved)
		}
		if err := t.tree.Rename(op.path, t.getBackupPath(index)); err != nil {
			return err
		}
		afterStep()
		if t.backups[index] = t.tree.matchFingerprint(t.getBackupPath(index), op.oldFingerprint); t.backups[index] == nil {
			return newConflictError(op.path, reasonSaved)
		}
	}
	if op.newFingerprint == "" {
		return nil
	}
	err := t.tree.moveFile(t.getStagedPath(index), op.path)
	afterStep()
	return err
}

func (t *transaction) syncParents() {
	dirs := map[string]bool{}
	for _, op := range t.operations {
		dirs[path.Dir(op.path)] = true
	}
	t.tree.syncPaths(slices.Collect(maps.Keys(dirs))...)
}

// close rolls back the transaction unless it is committed, and removes its directory.
// If the rollback fails, the directory stays for RecoverTransaction.
func (t *transaction) close() (warnings []string, err error) {
	warnings, err = t.rollBack()
	if err = errors.Join(err, t.lock.Close()); err != nil {
		return nil, err
	}
	if len(warnings) > 0 {
		return warnings, t.tree.Rename(t.dir, t.getBackupDir())
	}
	_ = t.removeDir() // git ignores what remains, and RecoverTransaction removes it.
	return nil, nil
}

// removeDir removes the ignore file last, so that git never lists the other files.
func (t *transaction) removeDir() error {
	entries, err := t.tree.readDir(t.dir)
	for _, entry := range entries {
		if entry.Name() != ignoreFileName {
			err = errors.Join(err, t.tree.RemoveAll(path.Join(t.dir, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return t.tree.RemoveAll(t.dir)
}

func (t *transaction) isSameFile(path1, path2 string) bool {
	info1, _ := t.tree.statFile(path1)
	info2, _ := t.tree.statFile(path2)
	return os.SameFile(info1, info2)
}
