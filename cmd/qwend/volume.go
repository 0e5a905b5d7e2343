package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"qwenworkspace.dev/qwen-workspaces/internal/repository"
)

// volumeFlags are the flags of `qwend install` that bind the volume to a repository.
type volumeFlags struct{ binding repository.Binding }

func (f *volumeFlags) bindFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.binding.VolumeDir, "volume", "",
		fmt.Sprintf("root directory of the workspace's volume; exit with status %d if it holds another repository than --git-url", repository.MismatchExitCode))
	flags.StringVar(&f.binding.URL, "git-url", "", "repository of the workspace, with --volume")
	flags.StringVar(&f.binding.WorkspaceUID, "workspace-uid", "", "UID of the workspace, with --volume")
	flags.BoolVar(&f.binding.IsReused, "volume-reused", false, "--volume was retained from an earlier workspace")
	flags.BoolVar(&f.binding.AcceptCheckout, "accept-checkout", false, "bind --volume to --git-url even if it holds another repository")
}

// bindVolume exits the process on a mismatch, with the status and the message that the operator reports.
func (f *volumeFlags) bindVolume() error {
	if f.binding.VolumeDir == "" {
		return nil
	}
	f.binding.Log = os.Stderr
	err := f.binding.BindVolume()
	if mismatch, ok := errors.AsType[*repository.MismatchError](err); ok {
		fmt.Fprintln(os.Stderr, mismatch)
		os.Exit(repository.MismatchExitCode)
	}
	return err
}
