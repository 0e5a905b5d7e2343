package main

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// newSnapshotCommand is run through pods/exec by `kubectl qwen diff` and `pull`. It needs no running daemon.
func newSnapshotCommand() *cobra.Command {
	options := snapshot.Options{Dir: "."}
	cmd := &cobra.Command{
		Use:    "snapshot",
		Short:  "Write the changes of the checkout in the current directory to standard output",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Handle these signals, so that the temporary directory is removed after a disconnect.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGINT, syscall.SIGPIPE, syscall.SIGTERM)
			defer stop()
			return snapshot.Write(ctx, options, cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&options.ClonedRef, "ref", "", "branch, tag or commit that was cloned")
	cmd.Flags().StringVar(&options.Base, "base", "", "revision to compare with, instead of the fork point of --ref")
	cmd.Flags().StringVar((*string)(&options.Format), "format", string(snapshot.FormatPatch), "patch, full-patch, stat or pack")
	return cmd
}
