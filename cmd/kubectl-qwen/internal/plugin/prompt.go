package plugin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
)

type promptCommand struct {
	env    *cli.Env
	remote *target.Target
	viewer *turnViewer

	sessionID, model, approvalMode string
	continueLatest, detach         bool
}

func newPromptCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prompt (NAME | --url URL) [TEXT...]",
		Short: "Send a prompt and stream the response",
		Long: `Send a prompt, in a new session by default, and stream the response to standard
output. Piped input is appended to the text.

On a terminal, you are prompted for permission requests and the agent's questions.
Without one, permission requests are denied, and the model is told that its
questions have no answer. Ctrl-C cancels the turn; a disconnect or a closed
terminal does not.

` + exitStatusHelp,
		Example: `  kubectl qwen prompt shop "Add a test for the cart"
  kubectl qwen prompt shop --continue "Now run it"
  go test ./... 2>&1 | kubectl qwen prompt shop "Why does this fail?"

  # Run the turn in the background, and attach later
  kubectl qwen prompt shop --detach --approval-mode auto-edit "Upgrade the dependencies"
  kubectl qwen attach shop`,
	}
	p := &promptCommand{env: env, remote: target.AddFlags(cmd, env), viewer: addViewerFlags(cmd, env, true)}
	cmd.Flags().StringVar(&p.sessionID, "session", "", "Continue the session with this ID")
	cmd.Flags().BoolVarP(&p.continueLatest, "continue", "c", false, "Continue the most recently used session")
	cmd.Flags().BoolVarP(&p.detach, "detach", "d", false, "Print the session's ID and leave the turn running")
	cmd.Flags().StringVar(&p.model, "model", "", "Switch the session to this model of the agent")
	cmd.Flags().StringVar(&p.approvalMode, "approval-mode", "", "Switch the session to this mode; Qwen Code has "+strings.Join(wire.ApprovalModes(), ", "))
	cmd.MarkFlagsMutuallyExclusive("session", "continue")
	cli.RegisterFlagCompletion(cmd, "approval-mode", cobra.FixedCompletions(wire.ApprovalModes(), cobra.ShellCompDirectiveNoFileComp))
	cli.RegisterFlagCompletion(cmd, "session", newSessionCompletion(p.remote))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		words, err := p.remote.ParseArgs(cmd, args, math.MaxInt)
		if err != nil {
			return err
		}
		// An unset shell variable must not silently start a new session.
		if cmd.Flags().Changed("session") && p.sessionID == "" {
			return cli.NewUsageError(cmd, errors.New("--session is empty"))
		}
		text, err := readPromptText(ctx, env, words)
		if err != nil {
			return err
		}
		return p.remote.RunWithClient(ctx, func(daemon *client.Client) error {
			sessionID, err := p.openSession(ctx, daemon)
			if err != nil {
				return err
			}
			if p.detach {
				return p.submitDetached(ctx, daemon, client.Text(sessionID, text))
			}
			return p.runTurn(ctx, daemon, client.Text(sessionID, text))
		})
	}
	return cmd
}

func (p *promptCommand) openSession(ctx context.Context, daemon *client.Client) (sessionID string, err error) {
	sessionID = p.sessionID
	if p.continueLatest {
		if sessionID, err = getLatestSessionID(ctx, daemon); err != nil {
			return "", err
		}
	}
	var session wire.Session
	if sessionID == "" {
		session, err = daemon.CreateSession(ctx, wire.CreateSessionParams{Scope: wire.ScopeThread, ApprovalMode: p.approvalMode})
	} else {
		session, err = daemon.ResumeSession(ctx, wire.RestoreParams{SessionID: sessionID, ApprovalMode: p.approvalMode})
	}
	if err == nil && p.model != "" {
		_, err = daemon.SetModel(ctx, wire.SetModelParams{SessionID: session.SessionID, ModelID: p.model})
	}
	return session.SessionID, err
}

func (p *promptCommand) runTurn(ctx context.Context, daemon *client.Client, prompt wire.PromptParams) error {
	result, err := p.viewer.displayEvents(ctx, daemon, nil, daemon.Turn(ctx, prompt))
	switch {
	case result.LastTurnEnd != nil:
		return getExitError(result)
	case ctx.Err() != nil && err != nil && err.Error() != context.Cause(ctx).Error():
		return &cli.ExitError{Code: cli.ExitInterrupted, Message: err.Error()} // The cancel request failed.
	case errors.Is(err, client.ErrOutage):
		return &cli.ExitError{Code: cli.ExitFailure, Message: fmt.Sprintf("%v; the turn may still be running: see `%s %s`",
			p.remote.ExplainError(err), p.remote.FormatCommand("attach"), prompt.SessionID)}
	}
	return err
}

func (p *promptCommand) submitDetached(ctx context.Context, daemon *client.Client, prompt wire.PromptParams) error {
	accepted, err := daemon.Submit(ctx, prompt)
	if err != nil {
		return err
	}
	if format := p.viewer.format; format.IsStructured() {
		return format.WritePayload(p.env.Out, map[string]string{"sessionId": prompt.SessionID, "promptId": accepted.PromptID})
	}
	p.env.Logf("The turn is running. Follow it with `%s %s`.", p.remote.FormatCommand("attach"), prompt.SessionID)
	_, err = fmt.Fprintln(p.env.Out, termescape.EscapeLine(prompt.SessionID))
	return err
}
