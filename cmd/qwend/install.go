package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/bridge/agent/qwen"
	"qwenworkspace.dev/qwen-workspaces/internal/checkout"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/ownership"
	"qwenworkspace.dev/qwen-workspaces/internal/volume"
)

func newInstallCommand() *cobra.Command {
	var flags agentFlags
	var binding volumeFlags
	var extraDirs []string
	cmd := &cobra.Command{
		Use:   "install DIR",
		Short: "Copy qwend and the agent's system settings to a directory, to be mounted read-only",
		Example: `  qwend install /opt/qwend --approval-mode auto-edit
  /opt/qwend/qwend serve --approval-mode auto-edit --system-settings /opt/qwend/system-settings.json`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			for _, dir := range extraDirs {
				// Continue after an error: most commands work on another user's files with the group's permissions.
				if err := ownership.Transfer(command.Context(), dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
					command.PrintErrf("Cannot transfer %s to user %d: %v\n", dir, os.Geteuid(), err)
				}
			}
			if err := binding.bindVolume(); err != nil {
				return err
			}
			dir, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			if err := errors.Join(os.MkdirAll(dir, 0o750), createVolumeDirs(command, extraDirs)); err != nil {
				return err
			}
			qwend := filepath.Join(dir, "qwend")
			settings := flags.buildSettings(qwend)
			settings.IsInContainer = true
			if err := settings.Validate(); err != nil {
				// A failed init container would make the workspace's files inaccessible. serve reports this error.
				command.PrintErrf("The agent will not start: %v\n", err)
			} else if err := settings.WriteSystemSettings(filepath.Join(dir, qwen.SystemSettingsFile)); err != nil {
				return err
			}
			lfsFilter := []string{qwend, hookCommand, lfsHookCommand}
			_, err = credentialproxy.EnsurePlaceholder(dir)
			return errors.Join(err, checkout.WriteSystemConfig(dir, lfsFilter), copySelf(qwend))
		},
	}
	flags.bindShared(cmd.Flags())
	binding.bindFlags(cmd.Flags())
	cmd.Flags().StringArrayVar(&extraDirs, "mkdir", nil, "also create this directory, so that it belongs to the pod's user (repeatable)")
	return cmd
}

// createVolumeDirs only warns if the volume is full, because the daemon has to start so that a user can free space.
func createVolumeDirs(command *cobra.Command, dirs []string) error {
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o750); volume.IsFullError(err) {
			command.PrintErrf("The volume is full: %v\n", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// copySelf copies this program to path through a temporary file, since a running program cannot be overwritten.
func copySelf(path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := os.Open(self)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.CreateTemp(filepath.Dir(path), "qwend-")
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	// Linux starts a program that its user cannot read as undumpable.
	if err := errors.Join(err, target.Chmod(0o111), target.Close()); err != nil {
		return errors.Join(err, os.Remove(target.Name()))
	}
	return os.Rename(target.Name(), path)
}
