// Command fake-agent runs the agent of package fakeagent on stdio.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
)

func main() {
	var opts fakeagent.Options
	flags := flag.NewFlagSet("fake-agent", flag.ExitOnError)
	flags.BoolVar(&opts.NoResume, "no-resume", false, "do not support session/resume")
	flags.BoolVar(&opts.NoLoad, "no-load", false, "do not support session/load")
	flags.BoolVar(&opts.NoClose, "no-close", false, "do not support session/close")
	flags.BoolVar(&opts.AssignsSessionIDs, "own-ids", false, "choose every session's id")
	flags.IntVar(&opts.EarlyUpdateCount, "early-updates", 0, "send this many chunks before answering session/new")
	flags.StringVar(&opts.StateDir, "state-dir", "", "store prompts in this directory, which must exist")
	flags.Bool("acp", false, "ignored; qwen serve passes this flag")
	_ = flags.Parse(os.Args[1:]) // Parse exits on an error.

	if err := fakeagent.Serve(os.Stdin, os.Stdout, opts); err != nil {
		fmt.Fprintln(os.Stderr, "fake-agent: crashed:", err)
		if exit, ok := errors.AsType[*fakeagent.ExitError](err); ok {
			os.Exit(exit.Status)
		}
		os.Exit(1)
	}
}
