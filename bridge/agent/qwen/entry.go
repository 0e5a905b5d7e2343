package qwen

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/commandenv"
)

// isQwenCommand reports whether command runs `qwen`, or its npm package under node or npx.
func isQwenCommand(command []string) bool {
	return filepath.Base(command[0]) == "qwen" || slices.ContainsFunc(command, func(arg string) bool {
		return strings.Contains(arg, "@qwen-code/qwen-code")
	})
}

// resolveEntry returns the arguments and the additional variables that run
// command with the preload modules. For the npm package it runs cli.js directly, since
// the package's wrapper processes double the start-up time and the memory. Any
// other command runs unchanged, and receives the flag through NODE_OPTIONS.
func resolveEntry(command, env []string, options preloadOptions) (args, extraEnv []string, err error) {
	program, err := exec.LookPath(command[0])
	if errors.Is(err, exec.ErrNotFound) && command[0] == "qwen" {
		return nil, nil, errors.New("starting the agent: qwen is not on PATH; install @qwen-code/qwen-code, or name another ACP agent after --")
	}
	if err == nil {
		program, err = filepath.Abs(program)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("starting the agent: %w", err)
	}
	extraEnv = []string{"QWEN_CODE_NO_RELAUNCH=true"}

	wrapper, _ := filepath.EvalSymlinks(program)
	entry := filepath.Join(filepath.Dir(wrapper), "cli.js")
	if _, err := os.Stat(entry); err == nil && filepath.Base(wrapper) == "cli-entry.js" {
		// The wrapper would add QWEN_CODE_CLI, and --expose-gc, which preload/engine.mjs replaces.
		args = slices.Concat([]string{"node", preloadFlag, entry}, command[1:])
		return args, append(extraEnv, "QWEN_CODE_CLI="+wrapper, options.buildVariable()), nil
	}
	options.NodeOptions = new(commandenv.Get(env, "NODE_OPTIONS"))
	extraEnv = append(extraEnv, "NODE_OPTIONS="+*options.NodeOptions+" "+preloadFlag, options.buildVariable())
	return slices.Concat([]string{program}, command[1:]), extraEnv, nil
}
