package merge

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
)

// dropConflictingUpdates moves the updates that cannot be applied to Conflicts.
// It repeats, because a file whose removal is dropped can obstruct another update.
func (p *Plan) dropConflictingUpdates() error {
	for {
		if err := p.markObstructedUpdates(); err != nil {
			return err
		}
		updateCount := len(p.updates)
		p.updates = slices.DeleteFunc(p.updates, func(u *update) bool {
			reason := u.conflict
			if u.rename != nil {
				reason = cmp.Or(reason, u.rename.conflict)
			}
			if reason != "" {
				u.repository.addConflicts(u.changedPaths, reason)
			}
			return reason != ""
		})
		if len(p.updates) == updateCount {
			return nil
		}
	}
}

// markObstructedUpdates finds the updates that would overwrite each other, or a file that was not merged.
func (p *Plan) markObstructedUpdates() error {
	isRemoved, writeCounts := map[string]bool{}, map[string]int{}
	for _, u := range p.updates {
		key := p.tree.foldPath(u.local.checkoutPath)
		isRemoved[key] = isRemoved[key] || u.local.Exists()
		if u.merged.Exists() {
			writeCounts[key]++
		}
	}
	for _, u := range p.updates {
		if u.conflict != "" || !u.merged.Exists() {
			continue
		}
		key := p.tree.foldPath(u.local.checkoutPath)
		if writeCounts[key] > 1 || slices.ContainsFunc(listParents(key), func(parent string) bool { return writeCounts[parent] > 0 }) {
			u.conflict = reasonCollision
			continue
		}
		obstruction, err := p.tree.findObstruction(u.local.checkoutPath, isRemoved)
		if err != nil {
			return err
		}
		if obstruction != "" {
			u.conflict = reasonObstructionOf + obstruction
		}
	}
	return nil
}

// findObstruction returns a file at target, below it or at one of its parents, whose folded path is not in isRemoved.
func (w workTree) findObstruction(target string, isRemoved map[string]bool) (obstruction string, err error) {
	visit := func(path string, isDir bool) error {
		if isDir || isRemoved[w.foldPath(path)] {
			return nil
		}
		obstruction = path
		return fs.SkipAll
	}
	found, info, err := w.findFirstFile(target)
	if info != nil {
		err = visit(found, false)
	} else if err == nil {
		err = w.walkTree(target, visit)
	}
	if errors.Is(err, fs.SkipAll) || errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return obstruction, err
}
