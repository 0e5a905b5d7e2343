package main

import (
	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/internal/checkout"
)

const lfsHookCommand = "lfs"

func newCloneCommand() *cobra.Command {
	var clone checkout.Clone
	command := &cobra.Command{
		Use:     "clone --url URL --dir DIR",
		Short:   "Clone a git repository into a directory, unless the directory has content",
		Example: `  qwend clone --url https://github.com/example/shop.git --ref main --dir shop`,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			clone.Output = command.ErrOrStderr()
			return clone.Run(command.Context())
		},
	}
	flags := command.Flags()
	flags.StringVar(&clone.URL, "url", "", "repository to clone, over HTTPS or SSH")
	flags.StringVar(&clone.Ref, "ref", "", "branch, tag or commit (default: the repository's default branch)")
	flags.StringVar(&clone.Dir, "dir", "", "directory of the checkout")
	flags.StringVar(&clone.CredentialsDir, "credentials", "", "directory with username and password or token; ssh-privatekey or identity, and known_hosts; ca.crt")
	flags.StringArrayVar(&clone.AllowedURLPrefixes, "allowed-url-prefix", nil, "use the credentials only for the submodules under this URL (repeatable)")
	flags.StringVar(&clone.ProxyStateDir, "proxy-state-dir", "", "--state-dir of qwend proxy, which receives the list of admitted submodules")
	flags.BoolVar(&clone.Submodules, "submodules", true, "clone submodules, recursively")
	flags.BoolVar(&clone.LFS, "lfs", true, "download Git LFS files")
	_ = command.MarkFlagRequired("url")
	_ = command.MarkFlagRequired("dir")
	return command
}

func newLFSHookCommand() *cobra.Command {
	return &cobra.Command{
		Use:                lfsHookCommand + " clean|smudge PATH",
		Short:              "Run git's LFS filter, also in an image without git-lfs",
		Args:               cobra.ExactArgs(2),
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			return checkout.RunLFSFilter(command.Context(), args[0], args[1], command.InOrStdin(), command.OutOrStdout(), command.ErrOrStderr())
		},
	}
}
