package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
)

func newSessionsCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sessions (NAME | --url URL)",
		Short: "List, search or delete a workspace's sessions",
		Long:  "List a workspace's sessions, most recently used first, or delete sessions permanently.",
		Example: `  kubectl qwen sessions shop
  kubectl qwen sessions shop --search cart
  kubectl qwen sessions shop --delete 0b6f3c1e-5d0a-4c56-9a55-3f1c2b7e8d90
  kubectl qwen sessions shop -o json | jq -r '.sessions[] | select(.isWaitingForPermission).sessionId'`,
	}
	remote, format := target.AddFlags(cmd, env), output.AddFormatFlag(cmd)
	search := cmd.Flags().String("search", "", "List only the sessions whose title contains this text, ignoring case")
	deleteIDs := cmd.Flags().StringArray("delete", nil, "Delete the session with this ID and its history, ending its running turn; repeatable")
	cmd.MarkFlagsMutuallyExclusive("search", "delete")
	cli.RegisterFlagCompletion(cmd, "delete", newSessionCompletion(remote))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := remote.ParseArgs(cmd, args, 0); err != nil {
			return err
		}
		if slices.Contains(*deleteIDs, "") {
			return cli.NewUsageError(cmd, errors.New("--delete is empty"))
		}
		return remote.RunWithClient(cmd.Context(), func(daemon *client.Client) error {
			if len(*deleteIDs) > 0 {
				return deleteSessions(cmd.Context(), env, daemon, format, *deleteIDs)
			}
			sessions, err := listAllSessions(cmd.Context(), daemon, *search)
			switch {
			case err != nil:
				return err
			case format.IsStructured():
				return format.WritePayload(env.Out, wire.SessionList{Sessions: sessions})
			case len(sessions) == 0 && *search != "":
				env.Logf("No session has a title that contains %q.", *search)
				return nil
			case len(sessions) == 0:
				env.Logf("No sessions found. Start one with `%s TEXT`.", remote.FormatCommand("prompt"))
				return nil
			}
			return output.WriteTable(env.Out, buildSessionRows(sessions))
		})
	}
	return cmd
}

// deleteSessions reports each deleted session, and then fails if any of sessionIDs was not deleted.
func deleteSessions(ctx context.Context, env *cli.Env, daemon *client.Client, format output.Format, sessionIDs []string) error {
	result, err := daemon.DeleteSessions(ctx, wire.DeleteSessionsParams{SessionIDs: sessionIDs})
	if err != nil {
		return err
	}
	var errs []error
	if format.IsStructured() {
		errs = append(errs, format.WritePayload(env.Out, result))
	} else {
		for _, sessionID := range result.Removed {
			fmt.Fprintf(env.Out, "session %s deleted\n", termescape.EscapeLine(sessionID))
		}
	}
	for _, failure := range result.Errors {
		errs = append(errs, fmt.Errorf("session %s was not deleted: %s", failure.SessionID, failure.Error))
	}
	if len(result.NotFound) > 0 {
		errs = append(errs, wire.Errorf(wire.CodeSessionNotFound, "there is no session %s", strings.Join(result.NotFound, ", ")))
	}
	return errors.Join(errs...)
}

func buildSessionRows(sessions []wire.SessionSummary) [][]string {
	rows := [][]string{{"SESSION", "STATE", "CLIENTS", "LAST-USED", "TITLE"}}
	for _, s := range sessions {
		rows = append(rows, []string{s.SessionID, getSessionState(s), strconv.Itoa(s.ClientCount), output.FormatAge(s.UpdatedAt), getSessionTitle(s)})
	}
	return rows
}

func getSessionTitle(session wire.SessionSummary) string {
	return cmp.Or(session.DisplayName, session.Preview)
}

func getSessionState(session wire.SessionSummary) string {
	switch {
	case session.Damaged:
		return "Damaged"
	case session.PendingInteractionCount > 0:
		return "NeedsApproval"
	case session.HasActivePrompt:
		return "Working"
	case session.Closed:
		return "Closed"
	case session.HasTurnError:
		return "Failed"
	}
	return "Idle"
}

func newListParams(pageSize int) wire.ListSessionsParams {
	return wire.ListSessionsParams{WorkspaceCwd: "-", Size: pageSize}
}

func listAllSessions(ctx context.Context, daemon *client.Client, search string) ([]wire.SessionSummary, error) {
	var sessions []wire.SessionSummary
	params := newListParams(100)
	for params.Search = search; ; {
		page, err := daemon.ListSessions(ctx, params)
		sessions = append(sessions, page.Sessions...)
		if err != nil || page.NextCursor == "" {
			return sessions, err
		}
		params.Cursor = page.NextCursor
	}
}

func getLatestSessionID(ctx context.Context, daemon *client.Client) (string, error) {
	page, err := daemon.ListSessions(ctx, newListParams(1))
	if err != nil {
		return "", err
	}
	if len(page.Sessions) == 0 {
		return "", errors.New("the workspace has no session: start one with `kubectl qwen prompt`")
	}
	return page.Sessions[0].SessionID, nil
}

func newSessionCompletion(remote *target.Target) cobra.CompletionFunc {
	return cli.NewCompletion(func(ctx context.Context, args []string) ([]string, error) {
		return listSessionCandidates(ctx, remote, args)
	})
}

// listSessionCandidates returns the latest session ids for completion, without waking the workspace.
func listSessionCandidates(ctx context.Context, remote *target.Target, args []string) ([]string, error) {
	if len(args) > 0 {
		remote.Name = args[0]
	}
	daemon, err := remote.NewPassiveClient()
	if err != nil {
		return nil, err
	}
	defer daemon.Close()
	page, err := daemon.ListSessions(ctx, newListParams(20))
	var candidates []string
	for _, session := range page.Sessions {
		candidates = append(candidates, cobra.CompletionWithDesc(termescape.EscapeLine(session.SessionID), termescape.EscapeLine(getSessionTitle(session))))
	}
	return candidates, err
}
