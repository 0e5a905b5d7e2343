package merge

import (
	"errors"
	"fmt"
	"path"
	"strings"
)

// RecoverTransaction rolls back each Apply in checkoutDir whose process was killed. It keeps a
// file that was saved since, and returns a warning that names the backup of its old content.
func RecoverTransaction(checkoutDir string) (warnings []string, err error) {
	tree, err := openWorkTree(checkoutDir)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	return recoverTransactions(tree)
}

func recoverTransactions(tree workTree) (warnings []string, err error) {
	entries, err := tree.readDir(".")
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), stagingPrefix) {
			continue
		}
		t := newTransaction(tree, entry.Name())
		if info, _ := tree.Lstat(path.Join(t.dir, lockFileName)); info != nil && !info.Mode().IsRegular() {
			continue // No transaction made this directory, and the lock would follow a link.
		}
		if isAbandoned, _ := t.lock.TryLock(); !isAbandoned {
			continue
		}
		closeWarnings, err := t.close()
		if err != nil {
			return warnings, fmt.Errorf("rolling back the interrupted merge in %s: %w", t.dir, err)
		}
		warnings = append(warnings, closeWarnings...)
	}
	return warnings, nil
}

func (t *transaction) getBackupDir() string {
	return backupPrefix + strings.TrimPrefix(t.dir, stagingPrefix)
}

// rollBack derives its steps from the journal and the files, so it can be killed and repeated.
func (t *transaction) rollBack() (warnings []string, err error) {
	if t.operations, err = t.readJournal(); len(t.operations) == 0 {
		return nil, err
	}
	for i, op := range t.operations {
		if err := t.removeNewFile(i, op); err != nil {
			return nil, err
		}
		afterStep()
	}
	for i, op := range t.operations {
		backupPath := t.getBackupPath(i)
		if info, err := t.tree.statFile(backupPath); err != nil {
			return nil, err
		} else if info == nil || t.isSameFile(backupPath, op.path) {
			continue
		}
		err := t.tree.moveFile(backupPath, op.path)
		if _, isConflict := errors.AsType[*ConflictError](err); isConflict {
			warnings = append(warnings, fmt.Sprintf("%s was saved during a merge: its earlier content is in %s", op.path, path.Join(t.getBackupDir(), path.Base(backupPath))))
		} else if err != nil {
			return nil, err
		}
		afterStep()
	}
	t.syncParents()
	if len(warnings) > 0 {
		return warnings, nil // The journal stays with the backups, until close has renamed their directory.
	}
	return nil, t.removeJournal()
}

// removeNewFile moves the file that an operation installed back to the staging directory, unless it was edited since.
func (t *transaction) removeNewFile(index int, op operation) error {
	stagedPath := t.getStagedPath(index)
	if t.isSameFile(stagedPath, op.path) { // The process was killed inside moveFile.
		if err := t.tree.Remove(stagedPath); err != nil {
			return err
		}
	}
	if info, err := t.tree.statFile(stagedPath); info != nil || op.newFingerprint == "" || t.tree.matchFingerprint(op.path, op.newFingerprint) == nil {
		return err
	}
	if err := t.tree.Rename(op.path, stagedPath); err != nil {
		return err
	}
	if t.tree.matchFingerprint(stagedPath, op.newFingerprint) == nil {
		return t.tree.moveFile(stagedPath, op.path)
	}
	t.tree.removeEmptyParents(op.path)
	return nil
}
