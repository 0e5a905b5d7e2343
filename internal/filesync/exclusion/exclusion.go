// Package exclusion decides which local files take no part in a sync, in either direction.
//
// The workspace can change .gitignore and .gitattributes like any other file. So before
// such a change is applied, the file's content is saved, and a path is excluded if either
// the current or any saved rules exclude it.
package exclusion

import (
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// Reason is why a path is excluded.
type Reason int

// The reasons.
const (
	// Ignored is a file that matches an ignore rule and is not tracked.
	Ignored Reason = iota + 1
	// PreviouslyIgnored is a file that is only ignored by rules that the workspace has changed.
	PreviouslyIgnored
	// Filtered is a file whose content git would pass through a program, as for encryption.
	Filtered
	// Disregarded is a tracked file whose changes git disregards, as outside a sparse checkout.
	Disregarded
	// GitConfig is a file that git reads its configuration from.
	GitConfig
)

// Checkout is a local working tree with its saved rules.
type Checkout struct {
	// Dir is the top directory, with symbolic links resolved. GitDir is its git directory.
	Dir, GitDir string
}

// SelectExcluded returns those of paths that are excluded. submodules are the repositories that paths may be in.
func (c Checkout) SelectExcluded(ctx context.Context, paths, submodules []string) (map[string]Reason, error) {
	excluded := map[string]Reason{}
	if len(paths) == 0 {
		return excluded, nil
	}
	savedSets, err := c.readSavedRules()
	if err != nil {
		return nil, err
	}
	namesByRepository := map[string][]string{}
	for _, filePath := range paths {
		dir := path.Dir(filePath)
		for dir != "." && !slices.Contains(submodules, dir) {
			dir = path.Dir(dir)
		}
		namesByRepository[dir] = append(namesByRepository[dir], strings.TrimPrefix(filePath, dir+"/"))
	}
	current := c.readRules(paths)
	ruleSets := []ruleSet{current}
	for _, saved := range savedSets {
		ruleSets = append(ruleSets, maps.Clone(current))
		maps.Copy(ruleSets[len(ruleSets)-1], saved)
	}
	for dir, names := range namesByRepository {
		reasons, err := selectInRepository(ctx, filesync.OpenSource(filepath.Join(c.Dir, dir)), dir, names, ruleSets)
		if err != nil {
			return nil, err
		}
		for name, reason := range reasons {
			excluded[path.Join(dir, name)] = reason
		}
	}
	return excluded, nil
}

// selectInRepository applies ruleSets, of which the first is the current one, to names in the repository dir.
func selectInRepository(ctx context.Context, repo gitrepo.Repository, dir string, names []string, ruleSets []ruleSet) (map[string]Reason, error) {
	var (
		config  repositoryConfig
		tracked map[string]bool
		reasons = map[string]Reason{}
		group   errgroup.Group
	)
	group.Go(func() (err error) {
		config, err = readConfig(ctx, repo)
		return err
	})
	group.Go(func() (err error) {
		tracked, err = repo.ListTrackedFiles(ctx, names...)
		return err
	})
	group.Go(func() error {
		for i, rules := range slices.Backward(ruleSets) {
			ignored, err := rules.selectNames(ctx, repo, dir, names, gitrepo.Repository.SelectIgnoredPaths)
			if err != nil {
				return err
			}
			for _, name := range ignored {
				if reasons[name] = PreviouslyIgnored; i == 0 {
					reasons[name] = Ignored
				}
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, name := range names {
		switch isDisregarded, isTracked := tracked[name]; {
		case config.refersTo(name):
			reasons[name] = GitConfig
		case isDisregarded:
			reasons[name] = Disregarded
		case isTracked:
			delete(reasons, name)
		}
	}
	if len(config.filters) == 0 {
		return reasons, nil
	}
	for _, rules := range ruleSets {
		filtered, err := rules.selectNames(ctx, repo, dir, names, config.selectFilteredPaths)
		if err != nil {
			return nil, err
		}
		for _, name := range filtered {
			reasons[name] = Filtered
		}
	}
	return reasons, nil
}

// pathSelector has git select some of paths.
type pathSelector func(repo gitrepo.Repository, ctx context.Context, paths []string) ([]string, error)

// selectNames runs selectPaths in a temporary working tree of repo that holds only the rules.
func (s ruleSet) selectNames(ctx context.Context, repo gitrepo.Repository, dir string, names []string, selectPaths pathSelector) ([]string, error) {
	tempDir, err := os.MkdirTemp("", "qwen-rules-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(tempDir)
	repo.Dir = filepath.Join(tempDir, dir)
	if err := errors.Join(s.writeFiles(tempDir), os.MkdirAll(repo.Dir, 0o700)); err != nil {
		return nil, err
	}
	return selectPaths(repo.WithEnv("GIT_WORK_TREE="+repo.Dir), ctx, names)
}
