package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// privateConfig overrides the global settings that would hide a change or write elsewhere.
var privateConfig = []string{
	"core.untrackedCache=false", "core.sparseCheckout=false",
	"core.checkStat=default", "core.trustCtime=true", "core.logAllRefUpdates=false", "core.looseCompression=1",
	"core.fsync=objects", "core.fsyncMethod=batch", "i18n.commitEncoding=UTF-8", "status.branch=false",
}

// splitIndexConfig makes git write only the changed entries of an index. The shared
// part is named after its hash, and a git directory has room for only one.
var splitIndexConfig = []string{"core.splitIndex=true", "splitIndex.sharedIndexExpire=now", "splitIndex.maxPercentChange=20", "index.skipHash=false"}

const unbornHead = "ref: refs/heads/unborn\n"

// tracker keeps a private index equal to the files of one repository, without the repositories inside it.
// Its git directory has a HEAD with the last tree, so that `git status` lists exactly what has changed since.
type tracker struct {
	store *Store
	// dir is relative to the checkout, and empty for the checkout itself.
	dir    string
	gitDir string
	// baseRepo uses gitDir. repo also has the settings of source.
	baseRepo, repo gitrepo.Repository
	source         sourceRepository
	// tree is the tree of HEAD. It is empty if it is unknown, or if the index has changed.
	tree    string
	status  gitrepo.Status
	pending indexUpdate
	// isNewIndex is true from a reset until the first tree is written.
	isNewIndex bool
	// skipped holds the files that are too large or unreadable.
	skipped map[string]FileStamp
	// trackedIgnored holds the files that source tracks although they match an ignore rule. It is nil until it is read.
	trackedIgnored map[string]bool
	// modified lists the files that stageFiles has updated, which an ignore rule may have come to match.
	modified []string
	// mustApplyIgnoreRules is true if the rules, or the files that source tracks, may have changed.
	mustApplyIgnoreRules bool
}

func (s *Store) getGitDir(dir string) string {
	return filepath.Join(s.options.Dir, "repositories", fmt.Sprintf("%.8x", sha256.Sum256([]byte(dir))))
}

func (s *Store) ensureTracker(dir string) (*tracker, error) {
	if t := s.trackers[dir]; t != nil {
		return t, nil
	}
	workTree := filepath.Join(s.options.WorkTree, dir)
	t := &tracker{store: s, dir: dir, gitDir: s.getGitDir(dir), source: newSourceRepository(workTree), skipped: map[string]FileStamp{}}
	t.baseRepo = gitrepo.Repository{Dir: workTree}.WithConfig(privateConfig...).WithConfig(splitIndexConfig...).WithEnv(
		"GIT_DIR="+t.gitDir, "GIT_WORK_TREE="+workTree, "GIT_OBJECT_DIRECTORY="+s.getObjectDir(), "GIT_INDEX_FILE="+t.getIndexPath(), "GIT_OPTIONAL_LOCKS=1")
	t.repo = t.baseRepo
	if s.latest != nil {
		for filePath, stamp := range s.latest.Skipped {
			if relativePath, isInside := strings.CutPrefix(filePath, strings.TrimPrefix(dir+"/", "/")); isInside {
				t.skipped[relativePath] = stamp
			}
		}
	}
	if err := t.initGitDir(); err != nil {
		return nil, err
	}
	s.trackers[dir] = t
	return t, nil
}

func (t *tracker) getIndexPath() string { return filepath.Join(t.gitDir, "index") }
func (t *tracker) getHeadPath() string  { return filepath.Join(t.gitDir, "HEAD") }

func (t *tracker) initGitDir() error {
	// info/attributes takes precedence over the checkout's .gitattributes.
	attributes := "* -filter -ident -working-tree-encoding"
	if !t.store.options.NormalizeLineEndings {
		attributes += " -text"
	}
	err := errors.Join(os.MkdirAll(filepath.Join(t.gitDir, "refs"), 0o700), os.MkdirAll(filepath.Join(t.gitDir, "info"), 0o700),
		writeFileIfChanged(filepath.Join(t.gitDir, "info", "attributes"), []byte(attributes+"\n")))
	if head, readErr := os.ReadFile(t.getHeadPath()); readErr != nil || string(head) == unbornHead {
		t.resetIndex()
	}
	return err
}

// resetIndex empties the index and HEAD. If that fails, so does the next git command.
func (t *tracker) resetIndex() {
	t.removeTemporaryFiles()
	removeIndex(t.getIndexPath())
	_ = ReplaceFile(t.getHeadPath(), []byte(unbornHead))
	t.tree, t.trackedIgnored, t.isNewIndex = "", nil, true
}

func removeIndex(indexPath string) {
	_, _ = os.Remove(indexPath), os.Remove(indexPath+".lock")
}

// removeTemporaryFiles removes what a killed process has left. git holds the lock while it writes a shared index.
func (t *tracker) removeTemporaryFiles() {
	if os.Remove(t.getIndexPath()+".lock") != nil {
		return
	}
	entries, _ := os.ReadDir(t.gitDir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "sharedindex_") {
			_ = os.Remove(filepath.Join(t.gitDir, entry.Name()))
		}
	}
}

// stageFiles reads the changed files, into the index or into t.pending.
func (t *tracker) stageFiles(ctx context.Context) error {
	t.removeTemporaryFiles()
	if err := t.loadSourceSettings(ctx); err != nil {
		return err
	}
	if err := t.readStatus(ctx); err != nil {
		if ctx.Err() != nil {
			return err
		}
		t.resetIndex() // A power loss may have damaged the index or HEAD.
		if err := t.readStatus(ctx); err != nil {
			return err
		}
	}
	if err := t.updateIndex(ctx); err != nil {
		return err
	}
	if t.trackedIgnored == nil {
		return t.applyIgnoreRules(ctx)
	}
	return nil
}

func (t *tracker) readStatus(ctx context.Context) (err error) {
	var pathspecs []string
	for _, dir := range append([]string{t.store.options.Dir}, t.store.options.ExcludedDirs...) {
		if relativeDir, err := filepath.Rel(t.repo.Dir, dir); err == nil && relativeDir != "." && filepath.IsLocal(relativeDir) {
			pathspecs = append(pathspecs, ":(exclude,literal)"+filepath.ToSlash(relativeDir))
		}
	}
	if t.status, err = t.repo.ReadStatus(ctx, pathspecs...); t.status.HasStagedChanges {
		t.tree = ""
	}
	return err
}

// commitIndex applies t.pending, removes the files that have become ignored, and makes the index the tree of HEAD.
func (t *tracker) commitIndex(ctx context.Context) error {
	var ignoreCheck sync.WaitGroup
	if !t.mustApplyIgnoreRules && len(t.modified) > 0 {
		// A global rule, or one in an ignored .gitignore, changes without any other sign. The check does not read the index.
		ignoreCheck.Go(func() {
			ignored, err := t.repo.SelectIgnoredPaths(ctx, t.modified)
			t.mustApplyIgnoreRules = err != nil || slices.ContainsFunc(ignored, func(filePath string) bool { return !t.trackedIgnored[filePath] })
		})
	}
	err := t.applyPendingUpdate(ctx)
	if ignoreCheck.Wait(); err != nil {
		return err
	}
	t.modified = nil
	if t.mustApplyIgnoreRules {
		if err := t.applyIgnoreRules(ctx); err != nil {
			return err
		}
	}
	if t.tree != "" {
		return nil
	}
	tree, err := t.repo.Run(ctx, "write-tree", "--missing-ok")
	if err != nil {
		return err
	}
	commit, err := t.repo.CommitTree(ctx, tree, "", "Snapshot")
	if err == nil {
		err = ReplaceFile(t.getHeadPath(), []byte(commit+"\n"))
	}
	if err == nil {
		t.tree, t.isNewIndex = tree, false
	}
	return err
}

// applyIgnoreRules leaves in the index exactly those ignored files that source tracks.
func (t *tracker) applyIgnoreRules(ctx context.Context) error {
	if tracked, err := t.source.repo.ListIgnoredEntries(ctx); err == nil || t.trackedIgnored == nil {
		// The previous list still applies if the repository has been deleted or damaged.
		t.trackedIgnored = newSet(tracked)
	}
	recorded, err := t.repo.ListIgnoredEntries(ctx)
	if err != nil {
		return err
	}
	isRecorded := newSet(recorded)
	var missing []string
	for filePath := range t.trackedIgnored {
		if _, isSkipped := t.skipped[filePath]; !isSkipped && !isRecorded[filePath] && t.isInWorkTree(filePath) {
			missing = append(missing, filePath)
		}
	}
	obsolete := slices.DeleteFunc(recorded, func(filePath string) bool { return t.trackedIgnored[filePath] })
	if len(missing)+len(obsolete) > 0 {
		if err := t.changeEntries(ctx, obsolete, t.selectFiles(ctx, missing, nil)); err != nil {
			return err
		}
		repositories := t.status.Repositories // They have been recorded already.
		err = t.readStatus(ctx)
		t.status.Repositories = repositories
	}
	t.mustApplyIgnoreRules = err != nil
	return err
}

// isInWorkTree reports whether filePath exists, and is not behind a symbolic link.
func (t *tracker) isInWorkTree(filePath string) bool {
	for dir := path.Dir(filePath); dir != "."; dir = path.Dir(dir) {
		if info, err := os.Lstat(filepath.Join(t.repo.Dir, dir)); err != nil || !info.IsDir() {
			return false
		}
	}
	info, err := os.Lstat(filepath.Join(t.repo.Dir, filePath))
	return err == nil && !info.IsDir()
}

func (t *tracker) addToSnapshot(snapshot *Snapshot) {
	snapshot.trees[t.dir] = t.tree
	if t.dir != "" {
		snapshot.Repositories = append(snapshot.Repositories, t.dir)
	}
	for filePath, stamp := range t.skipped {
		snapshot.Skipped[path.Join(t.dir, filePath)] = stamp
	}
	for _, filePath := range t.status.Ignored {
		snapshot.ignored[path.Join(t.dir, filePath)] = true
	}
	t.status = gitrepo.Status{}
}

func newSet(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
