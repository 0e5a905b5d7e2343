package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// inheritedSettings matches the keys of a repository's configuration that describe its files. None names a program.
const inheritedSettings = `^core\.(excludesfile|attributesfile|filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol|longpaths)$`

// sourceRepository is the user's repository behind a tracker, which is only read.
type sourceRepository struct {
	repo gitrepo.Repository
	// The paths are empty until they are resolved.
	indexPath, configPath, excludePath, objectDir string
	// stamps holds the state of the first three when the settings were loaded.
	stamps []FileStamp
}

func newSourceRepository(workTree string) sourceRepository {
	// GIT_DIR keeps git from using an enclosing repository if this one is deleted.
	return sourceRepository{repo: gitrepo.Repository{Dir: workTree}.
		WithEnv("GIT_DIR="+filepath.Join(workTree, ".git"), "GIT_WORK_TREE="+workTree, "GIT_NO_LAZY_FETCH=1")}
}

func (r *sourceRepository) resolvePaths(ctx context.Context) error {
	output, err := r.repo.Run(ctx, "rev-parse", "--git-path", "index", "--git-path", "config", "--git-path", "info/exclude", "--git-path", "objects")
	if err != nil {
		return err
	}
	paths := strings.Split(output, "\n")
	if len(paths) != 4 {
		return fmt.Errorf("the git directory of %q has a line break in its path", r.repo.Dir)
	}
	r.indexPath, r.configPath, r.excludePath, r.objectDir = paths[0], paths[1], paths[2], paths[3]
	return nil
}

func (r *sourceRepository) readStamps() (stamps []FileStamp) {
	for _, filePath := range []string{r.indexPath, r.configPath, r.excludePath} {
		var stamp FileStamp
		if info, err := os.Stat(filePath); err == nil {
			stamp = newFileStamp(info)
		}
		stamps = append(stamps, stamp)
	}
	return stamps
}

// loadSourceSettings copies the source's settings and exclude file, if they may have changed.
// If the source cannot be read, as after its deletion, what was copied before still applies.
func (t *tracker) loadSourceSettings(ctx context.Context) error {
	source := &t.source
	if source.indexPath == "" {
		if err := source.resolvePaths(ctx); err != nil && t.dir == "" {
			return err
		}
	}
	stamps := source.readStamps()
	if slices.Equal(stamps, source.stamps) {
		return nil
	}
	t.mustApplyIgnoreRules = true
	// Nearly every git command rewrites the index, which affects no setting.
	if source.stamps != nil && slices.Equal(stamps[1:], source.stamps[1:]) {
		source.stamps = stamps
		return nil
	}
	output, err := source.repo.Run(ctx, "config", "--local", "--includes", "-z", "--get-regexp", inheritedSettings)
	if err != nil && !gitrepo.HasExitCode(err, 1) { // 1 means that no key matches.
		if source.stamps == nil && source.indexPath != "" { // Without the rules, ignored files would be recorded.
			return err
		}
		return ctx.Err()
	}
	t.repo = t.baseRepo
	for _, setting := range gitrepo.SplitNUL(output) {
		t.repo = t.repo.WithConfig(strings.Replace(setting, "\n", "=", 1))
	}
	if t.store.options.NormalizeLineEndings && !t.repo.ReadBoolSetting(ctx, "core.autocrlf", false) {
		t.repo = t.repo.WithConfig("core.autocrlf=input")
	}
	rules, err := os.ReadFile(source.excludePath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := writeFileIfChanged(filepath.Join(t.gitDir, "info", "exclude"), rules); err != nil {
		return err
	}
	source.stamps = stamps
	return nil
}

// writeFileIfChanged needs no free space if the file has content already.
func writeFileIfChanged(filePath string, content []byte) error {
	if current, err := os.ReadFile(filePath); err == nil && bytes.Equal(current, content) {
		return nil
	}
	return ReplaceFile(filePath, content)
}
