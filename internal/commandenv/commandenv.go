// Package commandenv builds the environment of the commands that run in a
// workspace: the agent's, its terminals' and the setup commands'.
package commandenv

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// nonInteractiveVariables keep a command from waiting for input that no user can
// give. With `true` as its editor, git accepts a prepared message and rejects an empty one.
var nonInteractiveVariables = []string{
	"EDITOR=true", "VISUAL=true", "GIT_EDITOR=true", "PAGER=cat", "GIT_PAGER=cat", "GIT_TERMINAL_PROMPT=0",
}

// installDirs maps each variable that sets a package manager's install directory
// to a directory in the home. Language images point them at directories of root's.
var installDirs = []struct{ variable, dir string }{
	{"NPM_CONFIG_PREFIX", ".local"}, // pip --user and pipx install there too.
	{"GOPATH", "go"},
	{"CARGO_HOME", ".cargo"},
	{"GEM_HOME", ".gem"},
}

// Get returns the last value of name in env, which is the value that os/exec passes on.
func Get(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Build returns env with the variables that disable editors and pagers, and those of BuildForUser.
func Build(env []string) []string { return slices.Concat(BuildForUser(env), nonInteractiveVariables) }

// BuildForUser returns env with the variables that make the image's tools work
// for this process's uid, which may own only the home and have no passwd entry.
func BuildForUser(env []string) []string {
	env = slices.Clone(env)
	if _, err := user.LookupId(strconv.Itoa(os.Getuid())); err != nil && Get(env, "USER") == "" {
		env = append(env, "USER=agent", "LOGNAME=agent")
	}
	home := Get(env, "HOME")
	if home == "" {
		return env
	}
	path := filepath.SplitList(Get(env, "PATH"))
	for _, install := range installDirs {
		dir, binDir := Get(env, install.variable), filepath.Join(home, install.dir, "bin")
		if dir == "" && install.variable == "NPM_CONFIG_PREFIX" {
			dir = findDefaultNPMPrefix(path, home)
		}
		if dir != "" && !isWritable(dir) {
			env = append(env, install.variable+"="+filepath.Join(home, install.dir))
			// An installed program takes precedence over the image's, as it would after a global install.
			path = slices.Insert(path, 0, binDir)
		} else if !slices.Contains(path, binDir) {
			path = append(path, binDir)
		}
	}
	return append(env, "PATH="+strings.Join(path, string(filepath.ListSeparator)))
}

// findDefaultNPMPrefix returns the prefix of the node on path, or "" if there
// is none or the user has configured a prefix. Querying npm would slow each start.
func findDefaultNPMPrefix(path []string, home string) string {
	npmrc, _ := os.ReadFile(filepath.Join(home, ".npmrc"))
	for line := range strings.Lines(string(npmrc)) {
		if key, _, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "prefix" {
			return ""
		}
	}
	for _, dir := range path {
		if node, err := exec.LookPath(filepath.Join(dir, "node")); err == nil {
			node, _ = filepath.EvalSymlinks(node)
			return filepath.Dir(filepath.Dir(node))
		}
	}
	return ""
}

// isWritable reports whether this process can write to dir, or can create it.
func isWritable(dir string) bool {
	err := unix.Access(dir, unix.W_OK)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return isWritable(parent)
	}
	return err == nil
}
