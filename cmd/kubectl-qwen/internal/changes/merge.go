package changes

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
)

// pullRefs are the refs in which a repository records its last pull from one workspace.
type pullRefs struct {
	// base and work are the workspace's base and its snapshot.
	base, work string
	// before is a tree with each pulled file as it was without the workspace's changes.
	before string
}

func newPullRefs(sourceID string) pullRefs {
	prefix := "refs/qwen/" + sourceID
	return pullRefs{base: prefix + "/base", work: prefix + "/work", before: prefix + "/before"}
}

func (r pullRefs) existIn(ctx context.Context, repo gitrepo.Repository) bool {
	_, err := repo.Run(ctx, "show-ref", "--verify", r.base, r.work, r.before)
	return err == nil
}

// repositoryMerge is what a pull merges into one repository.
type repositoryMerge struct {
	*fetchedRepository
	// beforeTree is the next value of refs.before.
	beforeTree string
	input      merge.Input
}

// prepareMerge selects the changes that earlier pulls have not applied.
func prepareMerge(ctx context.Context, scratch *gitrepo.Scratch, fetched *fetchedRepository, ignoreEarlierPulls bool) (*repositoryMerge, error) {
	lastPull := fetched.refs
	if ignoreEarlierPulls || !lastPull.existIn(ctx, fetched.repo) {
		lastPull = pullRefs{base: fetched.Base, work: fetched.Base, before: fetched.Base}
	}
	trees, err := buildMergeTrees(ctx, scratch, fetched, lastPull)
	if err != nil {
		return nil, err
	}
	changes, err := fetched.repo.DiffTrees(ctx, trees.ancestor, trees.theirs)
	return &repositoryMerge{fetchedRepository: fetched, beforeTree: trees.before, input: merge.Input{
		Path: fetched.Path, Repo: fetched.repo, Changes: changes, LFSPaths: fetched.LFSPaths, FindLFSObject: fetched.findLFSObject,
		ListAddedFiles: func(ctx context.Context) ([]string, error) {
			localChanges, err := fetched.repo.DiffTrees(ctx, trees.ancestor, trees.ours)
			return merge.ListAddedPaths(localChanges), err
		},
	}}, err
}

func (m *repositoryMerge) updateRefs(ctx context.Context) error {
	commands := fmt.Sprintf("update %s %s\nupdate %s %s\nupdate %s %s\n", m.refs.base, m.Base, m.refs.work, m.Commit, m.refs.before, m.beforeTree)
	_, err := m.repo.WithEnv("GIT_COMMITTER_NAME=kubectl-qwen", "GIT_COMMITTER_EMAIL=<>").RunWithInput(ctx, commands, "update-ref", "--create-reflog", "--stdin")
	return err
}

type mergeTrees struct {
	// ours holds the local files, and theirs the workspace's.
	ours, theirs string
	// ancestor is the base plus what earlier pulls applied, which therefore does not count as a local edit.
	ancestor string
	// before is the next value of pullRefs.before.
	before string
}

// buildMergeTrees treats a pulled file that has since been reverted as not pulled, so that it is pulled again.
func buildMergeTrees(ctx context.Context, scratch *gitrepo.Scratch, fetched *fetchedRepository, lastPull pullRefs) (trees mergeTrees, err error) {
	repo, base := fetched.repo, fetched.Base
	pulledChanges, err := repo.DiffTrees(ctx, lastPull.base, lastPull.work)
	if err != nil {
		return trees, err
	}
	if trees.ours, err = recordLocalFiles(ctx, scratch, fetched, pulledChanges); err != nil {
		return trees, err
	}
	incomingChanges, incomingErr := repo.DiffTrees(ctx, base, fetched.Commit)
	changedSinceLastBase, lastBaseErr := repo.DiffTrees(ctx, lastPull.base, trees.ours)
	reversions, reversionsErr := repo.DiffTrees(ctx, trees.ours, lastPull.before)
	localChanges, localErr := repo.DiffTrees(ctx, base, trees.ours)
	if err := errors.Join(incomingErr, lastBaseErr, reversionsErr, localErr); err != nil {
		return trees, err
	}
	incoming, originals, local := collectNewEntries(incomingChanges), collectNewEntries(reversions), collectNewEntries(localChanges)
	stillApplied := intersectEntries(intersectEntries(collectNewEntries(pulledChanges), collectNewEntries(changedSinceLastBase)), originals)
	maps.Copy(local, intersectEntries(originals, stillApplied))

	index := scratch.NewIndex(repo)
	buildTree := func(entries gitrepo.Entries) (string, error) {
		if err := index.ReadTree(ctx, base); err != nil {
			return "", err
		}
		return index.WriteTree(ctx, entries)
	}
	var ancestorErr, theirsErr, beforeErr error
	trees.ancestor, ancestorErr = buildTree(stillApplied)
	trees.theirs, theirsErr = buildTree(incoming)
	trees.before, beforeErr = buildTree(intersectEntries(local, incoming))
	return trees, errors.Join(ancestorErr, theirsErr, beforeErr)
}

// recordLocalFiles returns the tree of the local files. It includes the files that pulledChanges added, even if they are ignored.
func recordLocalFiles(ctx context.Context, scratch *gitrepo.Scratch, fetched *fetchedRepository, pulledChanges []gitrepo.Change) (string, error) {
	index, err := scratch.CopyIndex(ctx, fetched.repo)
	if err != nil {
		return "", err
	}
	added := gitrepo.Entries{}
	for _, change := range gitrepo.FilterFileChanges(pulledChanges) {
		if !change.Old.Exists() {
			added[change.Path] = change.New
		}
	}
	if err := index.SetEntries(ctx, added); err != nil {
		return "", err
	}
	workTree, err := index.RecordWorkTree(ctx, fetched.Base)
	return workTree.Tree, err
}

// collectNewEntries omits added and moved submodules: their files are merged in their own repositories.
func collectNewEntries(changes []gitrepo.Change) gitrepo.Entries {
	entries := gitrepo.Entries{}
	for _, change := range gitrepo.FilterFileChanges(changes) {
		entries[change.Path] = change.New
	}
	return entries
}

// intersectEntries returns those of entries whose paths are also in other.
func intersectEntries(entries, other gitrepo.Entries) gitrepo.Entries {
	common := maps.Clone(entries)
	maps.DeleteFunc(common, func(path string, _ gitrepo.Entry) bool {
		_, isCommon := other[path]
		return !isCommon
	})
	return common
}
