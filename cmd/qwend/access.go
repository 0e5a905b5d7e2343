package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"qwenworkspace.dev/qwen-workspaces/daemon"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

// accessFlags configure named users and the audit log.
type accessFlags struct {
	grantsFile    string
	workspaceName string
}

func (f *accessFlags) bindFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.grantsFile, "grants-file", "", `file with the named users, as [{"id", "user", "role", "tokenSHA256", "expiresAt"}]; read again when it changes`)
	flags.StringVar(&f.workspaceName, "workspace-name", "", "the workspace's name in audit lines (default: its directory)")
}

// newAuditLog returns the log that writes to out. It must run before the secrets are removed from the environment.
func (f *accessFlags) newAuditLog(out io.Writer, workspaceDir string, log *slog.Logger) *audit.Log {
	// By default, a write to a closed standard output ends the process. Unlike Ignore, Notify does not affect child processes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return audit.NewLog(audit.Options{Output: out, Workspace: cmp.Or(f.workspaceName, workspaceDir), Secrets: redact.InEnv(os.Environ()), Logger: log})
}

// watchGrants returns the grants of --grants-file, which it keeps up to date until ctx ends.
func (f *accessFlags) watchGrants(ctx context.Context, workspaceDir string, log *slog.Logger) (*daemon.Grants, error) {
	grants := new(daemon.Grants)
	if f.grantsFile == "" {
		return grants, nil
	}
	err := checkGrantsPath(f.grantsFile, workspaceDir, log)
	if err == nil {
		err = daemon.WatchFile(ctx, f.grantsFile, log, func(content string) error {
			if err := grants.Load(content); err != nil {
				return fmt.Errorf("no grant is valid: %w", err)
			}
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("--grants-file: %w", err)
	}
	return grants, nil
}

// checkGrantsPath rejects a file that the agent's file tools could change, and warns of one that its commands could.
func checkGrantsPath(path, workspaceDir string, log *slog.Logger) error {
	file, fileErr := resolvePath(path)
	dir, dirErr := resolvePath(filepath.Dir(path))
	if err := cmp.Or(fileErr, dirErr); err != nil {
		return err
	}
	for _, entry := range []string{file, dir} {
		if relative, err := filepath.Rel(workspaceDir, entry); err == nil && filepath.IsLocal(relative) {
			return errors.New("the file must be outside --workspace, where the agent could grant itself access")
		}
	}
	if unix.Access(file, unix.W_OK) == nil || unix.Access(dir, unix.W_OK) == nil {
		log.Warn("The agent's commands can change the grants file: let another user own the file and its directory", "path", path)
	}
	return nil
}

// resolvePath returns the absolute path of an existing file, without symbolic links.
func resolvePath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}
