package plugin

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
)

func newAttachCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "attach (NAME | --url URL) [SESSION]",
		Short: "Show a session, and follow its running turn",
		Long: `Show a session, by default the most recently used, and follow it until it is idle.

On a terminal, you are prompted for permission requests. Otherwise they are left
to other clients. Ctrl-C does not cancel the turn.

` + exitStatusHelp,
		Example: `  kubectl qwen attach shop

  # Follow every turn of an editor's session
  kubectl qwen attach shop 0b6f3c1e-5d0a-4c56-9a55-3f1c2b7e8d90 --follow`,
	}
	remote, viewer := target.AddFlags(cmd, env), addViewerFlags(cmd, env, false)
	follow := cmd.Flags().BoolP("follow", "f", false, "Keep following when the session is idle")
	cmd.ValidArgsFunction = cli.NewCompletion(func(ctx context.Context, args []string) ([]string, error) {
		if remote.URL == "" && len(args) == 0 {
			return cli.ListWorkspaceCandidates(ctx, env, args)
		}
		return listSessionCandidates(ctx, remote, args)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		sessionArgs, err := remote.ParseArgs(cmd, args, 1)
		if err != nil {
			return err
		}
		return remote.RunWithClient(ctx, func(daemon *client.Client) error {
			if len(sessionArgs) > 0 {
				return attachSession(ctx, daemon, viewer, sessionArgs[0], *follow)
			}
			sessionID, err := getLatestSessionID(ctx, daemon)
			if err != nil {
				return err
			}
			return attachSession(ctx, daemon, viewer, sessionID, *follow)
		})
	}
	return cmd
}

func attachSession(ctx context.Context, daemon *client.Client, viewer *turnViewer, sessionID string, follow bool) error {
	session, err := daemon.LoadSession(ctx, wire.RestoreParams{SessionID: sessionID})
	if err != nil {
		return err
	}
	history := slices.Concat(session.CompactedReplay, session.LiveJournal)
	live := daemon.Events(ctx, sessionID, client.SubscribeOptions{Cursor: &session.Cursor})
	if !follow {
		live = takeUntilIdle(session.HasActivePrompt, history, live)
	}
	result, err := viewer.displayEvents(ctx, daemon, history, live)
	if err != nil {
		return err
	}
	return getExitError(result)
}

// takeUntilIdle yields live until the session's running and queued turns have ended.
func takeUntilIdle(hasActivePrompt bool, history []wire.Event, live eventSeq) eventSeq {
	activePrompts := map[string]bool{}
	trackPrompt := func(event wire.Event) {
		switch {
		case event.Type == wire.EventTurnStarted, event.Type == wire.EventPendingPromptAdded:
			activePrompts[event.PromptID] = true
		case event.Type.EndsTurn():
			delete(activePrompts, event.PromptID)
		}
	}
	return func(yield func(wire.Event, error) bool) {
		if !hasActivePrompt {
			return
		}
		for _, event := range history {
			trackPrompt(event)
		}
		for event, err := range live {
			trackPrompt(event)
			if !yield(event, err) || event.Type.EndsTurn() && len(activePrompts) == 0 {
				return
			}
		}
	}
}
