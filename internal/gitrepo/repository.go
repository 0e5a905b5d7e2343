// Package gitrepo reads and writes trees with git's plumbing commands, without
// changing a repository's index or branches.
//
// It disables the Git LFS filter and converts LFS files itself, so its results do
// not depend on whether git-lfs is installed: a tree always holds pointers.
package gitrepo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
)

var commonOptions = []string{
	// A hook or monitor may be a file of the working tree, and a directory of it may have the layout
	// of a repository. Both would run a program that a merge has just written.
	"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=", "-c", "safe.bareRepository=explicit",
	"-c", "core.splitIndex=false", "-c", "core.safecrlf=false", "-c", "core.ignoreStat=false",
	"-c", "filter.lfs.process=", "-c", "filter.lfs.clean=", "-c", "filter.lfs.smudge=", "-c", "filter.lfs.required=false",
}

// Repository runs git in a working tree.
type Repository struct {
	// Dir is the top directory of the working tree.
	Dir string
	// OnWarning, if set, receives what a successful command writes to standard error.
	OnWarning func(string)

	env, configOptions []string
}

// Open returns the repository whose working tree contains dir.
func Open(ctx context.Context, dir string) (Repository, error) {
	topDir, err := Repository{Dir: dir}.Run(ctx, "rev-parse", "--show-toplevel")
	return Repository{Dir: filepath.FromSlash(topDir)}, err
}

// WithEnv returns a copy of r that adds variables, as NAME=VALUE, to each command.
func (r Repository) WithEnv(variables ...string) Repository {
	r.env = slices.Concat(r.env, variables)
	return r
}

// WithConfig returns a copy of r that overrides the configuration with settings, as KEY=VALUE.
func (r Repository) WithConfig(settings ...string) Repository {
	r.configOptions = slices.Clip(r.configOptions)
	for _, setting := range settings {
		r.configOptions = append(r.configOptions, "-c", setting)
	}
	return r
}

// Run runs git with args, and returns its output without the final newline.
func (r Repository) Run(ctx context.Context, args ...string) (string, error) {
	return r.RunWithInput(ctx, "", args...)
}

// RunWithInput is Run with input on standard input.
func (r Repository) RunWithInput(ctx context.Context, input string, args ...string) (string, error) {
	var stdout strings.Builder
	err := r.RunWithStreams(ctx, strings.NewReader(input), &stdout, args...)
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

// RunWithStreams runs git with args on stdin and stdout, either of which may be nil.
func (r Repository) RunWithStreams(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", slices.Concat([]string{"-C", r.Dir}, commonOptions, r.configOptions, args)...)
	cmd.Env = slices.Concat(os.Environ(), []string{"GIT_ADVICE=0"}, r.env) // OnWarning would receive git's hints.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	err := cmd.Run()
	message := strings.TrimSpace(stderr.String())
	if err != nil {
		return &commandError{subcommand: args[0], stderr: message, cause: err}
	}
	if message != "" && r.OnWarning != nil {
		r.OnWarning(strings.TrimPrefix(message, "warning: "))
	}
	return nil
}

// ReadOutput runs git with args, and passes its output to consume while it runs.
func (r Repository) ReadOutput(ctx context.Context, input string, consume func(io.Reader) error, args ...string) error {
	reader, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		writer.CloseWithError(r.RunWithStreams(ctx, strings.NewReader(input), writer, args...))
	}()
	err := consume(reader)
	reader.Close()
	<-done
	return err
}

// ResolveGitPath returns the absolute path of name in the git directory, such as "index" or "objects".
func (r Repository) ResolveGitPath(ctx context.Context, name string) (string, error) {
	path, err := r.Run(ctx, "rev-parse", "--git-path", name)
	return resolvePath(r.Dir, path), err
}

// OpenLFSStore returns the store that git-lfs uses for r.
func (r Repository) OpenLFSStore(ctx context.Context) (gitlfs.Store, error) {
	commonDir, err := r.Run(ctx, "rev-parse", "--git-common-dir")
	storage, _ := r.Run(ctx, "config", "--path", "lfs.storage") // git config fails if the key is not set.
	return gitlfs.Store{Dir: resolvePath(resolvePath(r.Dir, commonDir), cmp.Or(storage, "lfs"))}, err
}

// ReadBoolSetting returns the value of key, or defaultValue if key is not set or is not a boolean.
func (r Repository) ReadBoolSetting(ctx context.Context, key string, defaultValue bool) bool {
	value, err := r.Run(ctx, "config", "--bool", key)
	if err != nil {
		return defaultValue
	}
	return value == "true"
}

// HasLFSFilter reports whether the user's own git commands convert LFS files to pointers.
func (r Repository) HasLFSFilter(ctx context.Context) bool {
	commands, _ := r.Run(ctx, "config", "--get-regexp", `^filter\.lfs\.(process|clean)$`, ".")
	return commands != ""
}

func resolvePath(baseDir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(baseDir, path)
}

type commandError struct {
	subcommand, stderr string
	cause              error
}

func (e *commandError) Error() string {
	return fmt.Sprintf("git %s: %s", e.subcommand, cmp.Or(e.stderr, e.cause.Error()))
}

func (e *commandError) Unwrap() error { return e.cause }

// HasExitCode reports whether err is the error of a command that exited with code.
func HasExitCode(err error, code int) bool {
	exitErr, ok := errors.AsType[*exec.ExitError](err)
	return ok && exitErr.ExitCode() == code
}

// SplitNUL splits the output of a command with -z.
func SplitNUL(output string) []string {
	if output == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(output, "\x00"), "\x00")
}

// JoinNUL builds the input of a command with -z --stdin.
func JoinNUL(fields []string) string {
	if len(fields) == 0 {
		return ""
	}
	return strings.Join(fields, "\x00") + "\x00"
}
