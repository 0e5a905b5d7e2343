package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"qwenworkspace.dev/qwen-workspaces/internal/cabundle"
)

// caBundleFlags configure the merged CA bundle. The pod points SSL_CERT_FILE
// and similar variables at outputPath, so `kubectl exec` uses it too.
type caBundleFlags struct{ extraPath, outputPath string }

func (f *caBundleFlags) bindFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.extraPath, "ca-bundle", "", "PEM file of certificate authorities to add to the system's")
	flags.StringVar(&f.outputPath, "ca-bundle-output", "", "file to write the system's authorities and --ca-bundle to; set SSL_CERT_FILE to it")
}

// writeBundle must be called before the process verifies its first certificate.
func (f *caBundleFlags) writeBundle() error {
	switch {
	case f.extraPath == "" && f.outputPath == "":
		return nil
	case f.extraPath == "" || f.outputPath == "":
		return errors.New("--ca-bundle and --ca-bundle-output must be given together")
	}
	if err := cabundle.Merge(f.extraPath, f.outputPath); err != nil {
		return fmt.Errorf("--ca-bundle (spec.network.caBundleRef): %w", err)
	}
	return nil
}

// addCABundleFlags makes command write the merged CA bundle before it runs, and fail if it cannot.
func addCABundleFlags(command *cobra.Command) *cobra.Command {
	var flags caBundleFlags
	flags.bindFlags(command.Flags())
	command.PreRunE = func(*cobra.Command, []string) error { return flags.writeBundle() }
	return command
}
