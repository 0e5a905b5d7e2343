package plugin

import (
	"context"
	"iter"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/transcript"
)

const exitStatusHelp = `Exit status:
    0  the turn ended normally
    1  the turn could not be started or followed
    2  the turn failed
    3  a permission request was denied
    4  the turn stopped early: a limit, the model's refusal, or another client's cancel
  130  interrupted by Ctrl-C`

type eventSeq = iter.Seq2[wire.Event, error]

// turnViewer displays the turns of prompt and attach.
type turnViewer struct {
	env          *cli.Env
	format       output.Format
	showThoughts bool
	// isOwner is true for the client that sent the prompt. It does not echo the
	// prompt, and it responds to permission requests even without a terminal.
	isOwner bool
}

func addViewerFlags(cmd *cobra.Command, env *cli.Env, isOwner bool) *turnViewer {
	v := &turnViewer{env: env, format: output.AddFormatFlag(cmd), isOwner: isOwner}
	cmd.Flags().BoolVar(&v.showThoughts, "thoughts", false, "Show the agent's reasoning on standard error")
	return v
}

// displayEvents displays history and then live, until live ends.
func (v *turnViewer) displayEvents(ctx context.Context, daemon *client.Client, history []wire.Event, live eventSeq) (transcript.Result, error) {
	options := transcript.Options{
		Display:           &transcript.Printer{Out: v.env.Out, ErrOut: v.env.ErrOut, ShowPrompts: !v.isOwner, ShowThoughts: v.showThoughts},
		ErrOut:            v.env.ErrOut,
		RespondUnattended: v.isOwner,
		Vote:              daemon.VoteInSession,
	}
	if v.format.IsStructured() {
		options.Display = output.EventWriter{Format: v.format, Out: v.env.Out}
	}
	if cli.IsTerminal(v.env.In) && cli.IsTerminal(v.env.ErrOut) && (v.isOwner || canVote(ctx, daemon)) {
		options.Terminal = v.env.In
	}
	return transcript.FollowEvents(ctx, options, history, live)
}

// canVote is false for a viewer. After an error it is true, because the daemon checks each vote.
func canVote(ctx context.Context, daemon *client.Client) bool {
	identity, err := daemon.GetIdentity(ctx)
	return err != nil || !identity.IsReadOnly()
}

// getExitError maps the end of the last turn to an exit code.
func getExitError(result transcript.Result) error {
	switch end := result.LastTurnEnd; {
	case end == nil:
		return nil
	case end.Code != "":
		return &cli.ExitError{Code: cli.ExitTurnFailed, Message: "the turn failed: " + end.Message}
	case result.DeniedUnattended:
		return &cli.ExitError{
			Code:    cli.ExitPermissionDenied,
			Message: "permission request denied: stdin is not a terminal; run this in a terminal, or set --approval-mode",
		}
	case result.Denied:
		return &cli.ExitError{Code: cli.ExitPermissionDenied}
	case end.StopReason != wire.StopEndTurn:
		return &cli.ExitError{Code: cli.ExitTurnStopped, Message: "the turn stopped early: " + end.StopReason}
	}
	return nil
}
