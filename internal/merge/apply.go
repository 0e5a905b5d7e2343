package merge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
)

// Apply writes all of Changes or none. It returns a ConflictError if a file was saved since NewPlan.
func (p *Plan) Apply(ctx context.Context) error {
	if len(p.updates) == 0 {
		return nil
	}
	tx, err := beginTransaction(p.tree)
	if err != nil {
		return wrapUnchangedError(err)
	}
	if err = p.stageFiles(ctx, tx); err == nil {
		err = tx.commitChanges()
	}
	warnings, closeErr := tx.close()
	switch p.Warnings = append(p.Warnings, warnings...); {
	case err == nil:
		return nil
	case closeErr != nil:
		return fmt.Errorf("%s; the rollback also failed, and the next merge repeats it: %w", err.Error(), closeErr)
	}
	return wrapUnchangedError(err)
}

func wrapUnchangedError(err error) error {
	if _, isConflict := errors.AsType[*ConflictError](err); isConflict {
		return err
	}
	return fmt.Errorf("no file was changed: %w", err)
}

// stageFiles writes the merged files to the staging directory, and adds the operations to tx.
func (p *Plan) stageFiles(ctx context.Context, tx *transaction) error {
	getCheckoutDir := func(r *repository) string { return path.Join(tx.dir, strconv.Itoa(slices.Index(p.repositories, r))) }
	for _, r := range p.repositories {
		index, paths, err := r.buildMergedIndex(ctx, p.updates)
		if err == nil && len(paths) > 0 {
			err = index.CheckOutFiles(ctx, paths, filepath.Join(p.tree.Name(), getCheckoutDir(r)))
		}
		if err != nil {
			return err
		}
	}
	for i, u := range p.updates {
		op := operation{path: u.local.checkoutPath, oldFingerprint: u.local.fingerprint}
		if u.merged.Exists() {
			err := p.tree.Rename(path.Join(getCheckoutDir(u.repository), u.local.path), tx.getStagedPath(i))
			if err == nil {
				op.newFingerprint, err = p.finishStagedFile(u, tx.getStagedPath(i))
			}
			if err != nil {
				return err
			}
		}
		if u.merged.IsRegular() {
			tx.stagedFiles = append(tx.stagedFiles, tx.getStagedPath(i))
		}
		tx.operations = append(tx.operations, op)
	}
	return ctx.Err()
}

// finishStagedFile fills in LFS content, and carries over what git does not record about the local file.
func (p *Plan) finishStagedFile(u *update, stagedPath string) (fingerprint, error) {
	local := u.local
	if u.rename != nil {
		local = u.rename.local
	}
	var err error
	if u.lfsObject != "" {
		pointer, _ := gitlfs.ParsePointer(u.repository.pointerTexts[u.merged.ID])
		err = p.tree.copyLFSObject(u.lfsObject, pointer, stagedPath)
	} else if local.isConverted && local.IsRegular() && u.merged.IsRegular() {
		err = p.tree.copyLineEndings(local.checkoutPath, stagedPath)
	}
	if err == nil && local.IsRegular() && u.merged.IsRegular() {
		err = p.tree.Chmod(stagedPath, getMergedPermissions(local, u.merged.Mode))
	}
	if err != nil {
		return "", err
	}
	info, err := p.tree.Lstat(stagedPath)
	if err != nil {
		return "", err
	}
	return p.tree.readFingerprint(stagedPath, info, io.Discard)
}

// getMergedPermissions keeps a private file private.
func getMergedPermissions(local *localFile, mergedMode string) fs.FileMode {
	switch permissions := local.info.Mode().Perm(); {
	case mergedMode == local.Mode:
		return permissions
	case permissions&0o100 == 0:
		return permissions | permissions&0o444>>2
	default:
		return permissions &^ 0o111
	}
}

// copyLFSObject overwrites targetPath with the file objectPath, and fails unless that matches pointer.
func (w workTree) copyLFSObject(objectPath string, pointer gitlfs.Pointer, targetPath string) error {
	source, err := os.Open(objectPath)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := w.OpenFile(targetPath, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	actual, err := gitlfs.ComputePointer(io.TeeReader(source, target))
	if err == nil && actual != pointer {
		err = fmt.Errorf("%s does not have the content of LFS object %.12s", objectPath, pointer.OID)
	}
	return errors.Join(err, target.Close())
}

// copyLineEndings restores CRLF, which git removes from a text file and, depending on its settings, does not add again.
func (w workTree) copyLineEndings(sourcePath, targetPath string) error {
	source, _ := w.ReadFile(sourcePath) // The transaction reports a file that has disappeared.
	if crlfCount := bytes.Count(source, []byte("\r\n")); 2*crlfCount <= bytes.Count(source, []byte("\n")) {
		return nil
	}
	target, err := w.ReadFile(targetPath)
	if err != nil || bytes.ContainsAny(target, "\r\x00") {
		return err
	}
	return w.WriteFile(targetPath, bytes.ReplaceAll(target, []byte("\n"), []byte("\r\n")), 0)
}
