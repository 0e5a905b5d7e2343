package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
)

// maxPromptBytes is a fraction of the request limit, because JSON escapes expand the text.
const maxPromptBytes = wire.MaxBodyBytes / 4

// readPromptText joins words and standard input. It reads the input if that is
// redirected, if words is empty, or if one of words is "-".
func readPromptText(ctx context.Context, env *cli.Env, words []string) (string, error) {
	isInputRequested := len(words) == 0 || slices.Contains(words, "-")
	text := strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "-" }), " ")
	if isInputRequested || cli.IsRedirected(env.In) {
		input, err := readStandardInput(ctx, env)
		if err != nil {
			return "", fmt.Errorf("reading standard input: %w", err)
		}
		if text != "" && input != "" {
			text += "\n\n"
		}
		text += input
	}
	switch {
	case strings.TrimSpace(text) == "":
		return "", errors.New("the prompt is empty: pass it as arguments or on standard input")
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return "", errors.New("the prompt is not UTF-8 text: convert it, for example with iconv")
	}
	return text, nil
}

// readStandardInput prints a hint if the read blocks.
func readStandardInput(ctx context.Context, env *cli.Env) (string, error) {
	type readResult struct {
		text string
		err  error
	}
	results := make(chan readResult, 1)
	go func() {
		text, err := cli.ReadText(env.In, maxPromptBytes)
		results <- readResult{text, err}
	}()
	hint, hintDelay := "Waiting for the end of standard input. To send none, add </dev/null.", 3*time.Second
	if cli.IsTerminal(env.In) {
		hint, hintDelay = "Type the prompt, and end it with Ctrl-D (on Windows, Ctrl-Z and Enter).", 0
	}
	for hintTimer := time.After(hintDelay); ; {
		select {
		case result := <-results:
			return result.text, result.err
		case <-hintTimer:
			env.Logf("%s", hint)
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}
