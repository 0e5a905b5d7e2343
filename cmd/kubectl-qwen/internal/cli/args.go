package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// NewUsageError adds a reference to the help of cmd to err.
func NewUsageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w: see `%s --help`", err, cmd.CommandPath())
}

// RequireWorkspaceName accepts a workspace name followed by at most maxExtraArgs arguments.
func RequireWorkspaceName(maxExtraArgs int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || args[0] == "" {
			return NewUsageError(cmd, errors.New("a workspace name is required"))
		}
		return CheckArgCount(cmd, args[1:], maxExtraArgs)
	}
}

// CheckArgCount rejects args if it has more than maxCount elements.
func CheckArgCount(cmd *cobra.Command, args []string, maxCount int) error {
	if len(args) > maxCount {
		return NewUsageError(cmd, fmt.Errorf("unexpected argument %q", args[maxCount]))
	}
	return nil
}

// EnumFlag is a flag with a fixed set of values.
type EnumFlag struct {
	// Value is empty if the flag is not set.
	Value   string
	allowed []string
}

// AddEnumFlag adds a flag that accepts and completes the values in allowed.
func AddEnumFlag(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) *EnumFlag {
	flag := &EnumFlag{allowed: allowed}
	cmd.Flags().VarP(flag, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	RegisterFlagCompletion(cmd, name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return flag
}

func (f *EnumFlag) String() string { return f.Value }

// Type implements pflag.Value.
func (f *EnumFlag) Type() string { return "string" }

// Set implements pflag.Value.
func (f *EnumFlag) Set(value string) error {
	if !slices.Contains(f.allowed, value) {
		return fmt.Errorf("must be one of %s", strings.Join(f.allowed, ", "))
	}
	f.Value = value
	return nil
}
