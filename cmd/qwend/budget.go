package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strconv"

	"github.com/spf13/pflag"

	"qwenworkspace.dev/qwen-workspaces/daemon"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/modelproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokencounter"
)

// budgetFlags configure the token budget of the credential proxy.
type budgetFlags struct {
	tokensPerDay int64
	file         string
	// counter is nil until openCounter.
	counter *tokencounter.Counter
}

func (f *budgetFlags) bindFlags(flags *pflag.FlagSet) {
	flags.Func("budget-tokens-per-day", "maximum `number` of input and output tokens in a UTC day (default no limit)", func(value string) (err error) {
		f.tokensPerDay, err = parseBudget(value)
		return err
	})
	flags.StringVar(&f.file, "budget-file", "", "file whose number, if it has one, replaces --budget-tokens-per-day; read again when it changes")
}

func parseBudget(value string) (int64, error) {
	tokens, err := strconv.ParseUint(value, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("the budget %.40q is not a number of tokens, such as 5000000", value)
	}
	return int64(tokens), nil
}

// openCounter returns the counter that is stored in dir, whose budget follows the flags until ctx is done.
func (f *budgetFlags) openCounter(ctx context.Context, dir string, log *slog.Logger) (*tokencounter.Counter, error) {
	f.counter = tokencounter.Open(dir, log)
	applyBudget := func(content string) error {
		tokens, err := parseBudget(cmp.Or(content, strconv.FormatInt(f.tokensPerDay, 10)))
		if err == nil {
			f.counter.SetBudget(tokens)
		}
		return err
	}
	if f.file == "" {
		return f.counter, applyBudget("")
	}
	if err := daemon.WatchFile(ctx, f.file, log, applyBudget); err != nil {
		return nil, fmt.Errorf("--budget-file: %w", err)
	}
	return f.counter, nil
}

// flushCounter stores the counts before the process exits. It waits for the requests of an agent that has just exited.
func (f *budgetFlags) flushCounter(ctx context.Context) {
	if f.counter != nil {
		ctx, cancel := context.WithTimeout(ctx, 2*modelproxy.DrainTimeout)
		defer cancel()
		f.counter.Flush(ctx)
	}
}
