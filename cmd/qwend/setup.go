package main

import (
	"time"

	"github.com/spf13/pflag"

	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/setup"
)

func bindSetupFlags(flags *pflag.FlagSet, config *setup.Config) {
	flags.StringVar(&config.OnCreate, "setup-on-create", "", "shell command that runs until it has succeeded once for this state directory; prompts wait for it")
	flags.StringVar(&config.OnStart, "setup-on-start", "", "shell command that runs at each start, after --setup-on-create; prompts wait for it")
	flags.DurationVar(&config.Timeout, "setup-timeout", 30*time.Minute, "timeout of each setup command; 0 disables the timeout")
}
