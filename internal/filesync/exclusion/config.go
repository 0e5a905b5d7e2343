package exclusion

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// repositoryConfig is the part of git's configuration that excludes files.
type repositoryConfig struct {
	// filters names the filter drivers other than that of Git LFS.
	filters []string
	// files holds, in lowercase, the files of the working tree that the configuration includes or refers to.
	files []string
}

func readConfig(ctx context.Context, repo gitrepo.Repository) (config repositoryConfig, err error) {
	output, err := repo.Run(ctx, "config", "--list", "--show-origin", "-z")
	// Each record is the origin, and the key and the value on two lines.
	for fields := gitrepo.SplitNUL(output); len(fields) >= 2; fields = fields[2:] {
		key, value, _ := strings.Cut(fields[1], "\n")
		if driver, ok := gitrepo.ParseFilterKey(key); ok && driver != "lfs" {
			config.filters = append(config.filters, driver)
		}
		origin, isFile := strings.CutPrefix(fields[0], "file:")
		if !isFile {
			continue
		}
		origin = expandPath(repo.Dir, origin)
		config.addFile(repo.Dir, origin)
		switch {
		case key == "core.excludesfile" || key == "core.attributesfile":
			config.addFile(repo.Dir, expandPath(repo.Dir, value))
		case key == "include.path" || strings.HasPrefix(key, "includeif."):
			config.addFile(repo.Dir, expandPath(filepath.Dir(origin), value))
		}
	}
	return config, err
}

// addFile adds filePath, and the file that it links to, if they are in workTree.
func (c *repositoryConfig) addFile(workTree, filePath string) {
	target, _ := filepath.EvalSymlinks(filePath) // The file need not exist.
	for _, candidate := range []string{filePath, target} {
		if name, err := filepath.Rel(workTree, candidate); err == nil && filepath.IsLocal(name) {
			c.files = append(c.files, strings.ToLower(filepath.ToSlash(name)))
		}
	}
}

// refersTo also covers the directories above a file, because a symbolic link that replaces one would redirect the file.
func (c *repositoryConfig) refersTo(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(c.files, func(file string) bool { return file == name || strings.HasPrefix(file, name+"/") })
}

func (c *repositoryConfig) selectFilteredPaths(repo gitrepo.Repository, ctx context.Context, paths []string) (filtered []string, err error) {
	output, err := repo.RunWithInput(ctx, gitrepo.JoinNUL(paths), "check-attr", "-z", "--stdin", "filter")
	// Each record is the path, the attribute and its value.
	for fields := gitrepo.SplitNUL(output); len(fields) >= 3; fields = fields[3:] {
		if slices.Contains(c.filters, fields[2]) {
			filtered = append(filtered, fields[0])
		}
	}
	return filtered, err
}

func expandPath(baseDir, filePath string) string {
	if rest, isInHome := strings.CutPrefix(filePath, "~/"); isInHome {
		baseDir, _ = os.UserHomeDir()
		filePath = rest
	}
	if filepath.IsAbs(filePath) {
		return filepath.Clean(filePath)
	}
	return filepath.Join(baseDir, filePath)
}
