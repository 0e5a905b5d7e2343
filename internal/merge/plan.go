package merge

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// Input holds the changes of one repository. Its other paths are relative to Path.
type Input struct {
	// Path is the directory of Repo relative to the checkout, and empty for the checkout itself.
	Path string
	// Repo has the blobs of Changes, and its settings convert them to files. No object is written to it.
	Repo gitrepo.Repository
	// Changes lead from the base to the target. Submodule entries are ignored.
	Changes []gitrepo.Change
	// ListAddedFiles, if set, returns the files that the working tree has and the base lacks.
	// It is called if a changed file is missing, to find the file's new name.
	ListAddedFiles func(context.Context) ([]string, error)
	// FindLFSObject, if set, returns a file with the content of pointer, which is the target of path.
	FindLFSObject func(ctx context.Context, pointer gitlfs.Pointer, path string) (file string, ok bool)
	// LFSPaths are LFS files whatever their attributes are.
	LFSPaths []string
}

// Plan is the result of a merge, before any file is changed. Its paths are relative to the checkout.
type Plan struct {
	// Changes lead from the working files to the merged files. They omit the conflicts.
	Changes []gitrepo.Change
	// Conflicts lists each path of the inputs that was not merged.
	Conflicts []Conflict
	Warnings  []string

	tree         workTree
	scratch      *gitrepo.Scratch
	repositories []*repository
	updates      []*update
}

// update creates, replaces or deletes one file.
type update struct {
	repository *repository
	// local is the file that was merged.
	local  *localFile
	merged gitrepo.Entry
	// lfsObject is the file with the content of merged, if that is an LFS pointer.
	lfsObject string
	// changedPaths are the paths of the input that the update merges. After a local rename, they differ from its own.
	changedPaths []string
	// rename is the other half of a rename. Both halves are applied, or neither.
	rename *update
	// conflict is the reason why the update cannot be applied.
	conflict string
}

// NewPlan merges inputs with the files in checkoutDir, after it has called RecoverTransaction. The caller must close the plan.
func NewPlan(ctx context.Context, checkoutDir string, inputs ...Input) (_ *Plan, err error) {
	p := &Plan{}
	if p.tree, err = openWorkTree(checkoutDir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if p.Warnings, err = recoverTransactions(p.tree); err != nil {
		return nil, err
	}
	if p.scratch, err = gitrepo.NewScratch(); err != nil {
		return nil, err
	}
	for _, input := range inputs {
		repository := &repository{Input: input, plan: p}
		updates, err := repository.mergeChanges(ctx)
		if err != nil {
			return nil, err
		}
		if len(updates) > 0 {
			p.repositories, p.updates = append(p.repositories, repository), append(p.updates, updates...)
		}
	}
	if err := p.AddConflicts(nil); err != nil {
		return nil, err
	}
	return p, nil
}

// AddConflicts leaves out the files of conflicts, which Apply has returned, so that Apply can write the others.
func (p *Plan) AddConflicts(conflicts []Conflict) error {
	for _, conflict := range conflicts {
		for _, u := range p.updates {
			if u.local.checkoutPath == conflict.Path {
				u.conflict = conflict.Reason
			}
		}
	}
	if err := p.dropConflictingUpdates(); err != nil {
		return err
	}
	p.Changes = nil
	for _, u := range p.updates {
		p.Changes = append(p.Changes, gitrepo.Change{Path: u.local.checkoutPath, Old: u.local.Entry, New: u.merged})
	}
	slices.SortFunc(p.Changes, func(a, b gitrepo.Change) int { return cmp.Compare(a.Path, b.Path) })
	slices.SortFunc(p.Conflicts, func(a, b Conflict) int { return cmp.Compare(a.Path, b.Path) })
	return nil
}

// Close releases the plan's temporary files.
func (p *Plan) Close() error {
	if p.scratch == nil {
		return p.tree.Close()
	}
	return errors.Join(p.tree.Close(), p.scratch.Close())
}

// Err returns a ConflictError if the plan has conflicts.
func (p *Plan) Err() error {
	if len(p.Conflicts) == 0 {
		return nil
	}
	return &ConflictError{Conflicts: p.Conflicts}
}

// WriteDiff formats Changes with `git diff-tree` and options.
func (p *Plan) WriteDiff(ctx context.Context, out io.Writer, options ...string) error {
	if len(p.Changes) == 0 {
		return nil
	}
	repo, trees, err := p.WriteTreePair(ctx)
	if err != nil {
		return err
	}
	return repo.WriteDiff(ctx, trees, out, options...)
}

// WriteTreePair returns two trees that differ by Changes, which must not be empty. repo can read them until Close.
func (p *Plan) WriteTreePair(ctx context.Context) (repo gitrepo.Repository, trees gitrepo.TreePair, err error) {
	for _, repository := range p.repositories {
		if err := repository.redirectObjects(ctx); err != nil {
			return repo, trees, err
		}
	}
	repo = p.repositories[0].Repo
	trees, err = p.scratch.WriteTreePair(ctx, repo, p.Changes)
	return repo, trees, err
}
