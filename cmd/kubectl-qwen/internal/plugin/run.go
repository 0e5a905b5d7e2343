package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/output"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
)

// exitTaskFailed is the exit code of a failed task, unless exitCodeByTaskReason has a more specific one.
const exitTaskFailed = 2

var exitCodeByTaskReason = map[string]int{
	v1alpha1.ReasonCheckFailed:    3,
	v1alpha1.ReasonBranchConflict: 4,
	v1alpha1.ReasonPushFailed:     4,
	v1alpha1.ReasonTimedOut:       5,
	v1alpha1.ReasonCancelled:      5,
}

type runCommand struct {
	env           *cli.Env
	remote        *target.Target
	workspace     *specFlags
	task          v1alpha1.QwenTask
	gitURL        string
	timeout, ttl  string
	detach, quiet bool
	dryRun        *cli.EnumFlag
	format        output.Format
}

func newRunCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [NAME] PROMPT",
		Short: "Run a task: one prompt in a new workspace, checked and pushed to a branch",
		Long: `Create a QwenTask, and follow it until it has finished. Progress and the agent's
output go to standard error, and the result to standard output. On a terminal, you
are prompted for permission requests. Ctrl-C does not cancel the task.

The prompt "-" is read from standard input. Without NAME, a name is generated.

Exit status:
    0  the check passed, and any change was pushed
    1  the task could not be created or followed
    2  the workspace or the agent failed
    3  the check still failed after the last attempt
    4  the push failed
    5  the task timed out or was cancelled
  130  interrupted by Ctrl-C`,
		Example: `  kubectl qwen run --template standard --git https://git.example.com/team/shop.git \
    --check 'npm test' "Fix the failing test in cart/"

  # In a script
  kubectl qwen run fix-cart --template shop --ttl 24h -o json - < prompt.md`,
		Args:              func(cmd *cobra.Command, args []string) error { return cli.CheckArgCount(cmd, args, 2) },
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	c := &runCommand{env: env, remote: target.AddRouteFlags(cmd, env), workspace: addSpecFlags(cmd), format: output.AddFormatFlag(cmd, "name"), dryRun: addDryRunFlag(cmd, "task")}
	flags := cmd.Flags()
	flags.StringVar(&c.gitURL, "git", "", "URL of the repository, unless the template has one")
	flags.StringVar(&c.task.Spec.Check, "check", "", "Shell command that must succeed before the push, such as 'npm test'")
	flags.Int32Var(&c.task.Spec.MaxAttempts, "max-attempts", 3, "Number of turns in which the agent may get the check to pass")
	flags.StringVar(&c.task.Spec.Branch, "branch", "", "Branch to push (default qwen/NAME)")
	flags.StringVar(&c.timeout, "timeout", "", "Time after which the task fails; 0 disables it (default 1h)")
	flags.StringVar(&c.ttl, "ttl", "", "Time after which the finished task is deleted with its volume, such as 24h (default: never)")
	flags.StringToStringVarP(&c.task.Labels, "labels", "l", nil, "Labels of the task, such as job=nightly")
	flags.BoolVarP(&c.detach, "detach", "d", false, "Return once the task is created")
	flags.BoolVarP(&c.quiet, "quiet", "q", false, "Show only the task's progress, which needs no access to its workspace")
	flags.Lookup("push-branch").Hidden, flags.Lookup("allow-push").Hidden = true, true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := c.buildTask(cmd, args); err != nil {
			return err
		}
		return c.runTask(cmd.Context())
	}
	return cmd
}

func (c *runCommand) buildTask(cmd *cobra.Command, args []string) (err error) {
	spec := &c.task.Spec
	if spec.Workspace, err = c.workspace.buildSpec(c.gitURL); err != nil {
		return err
	}
	switch {
	case c.gitURL == "" && spec.Workspace.TemplateRef == nil:
		return cli.NewUsageError(cmd, errors.New("a task needs a repository: set --git, or a --template that has one"))
	case cmd.Flags().Changed("push-branch") || cmd.Flags().Changed("allow-push"):
		return errors.New("a task may push only its own branch: name it with --branch")
	case spec.MaxAttempts < 1:
		return errors.New("--max-attempts must be at least 1")
	}
	if spec.Timeout, err = parseDurationFlag("timeout", c.timeout); err != nil {
		return err
	}
	if spec.TTLAfterFinished, err = parseDurationFlag("ttl", c.ttl); err != nil {
		return err
	}
	if c.task.Namespace = *c.env.KubeFlags.Namespace; len(args) == 2 {
		c.task.Name, args = args[0], args[1:]
	} else {
		c.task.GenerateName = "task-"
	}
	spec.Prompt, err = readPromptText(cmd.Context(), c.env, args)
	return err
}

func (c *runCommand) runTask(ctx context.Context) error {
	if c.dryRun.Value == "client" {
		return c.printResult(&c.task, "created (dry run)")
	}
	clusterClient, err := c.env.NewCluster()
	if err != nil {
		return err
	}
	task, err := clusterClient.CreateTask(ctx, &c.task, c.dryRun.Value == "server")
	switch {
	case err != nil:
		return err
	case c.dryRun.Value == "server":
		return c.printResult(task, "created (server dry run)")
	case c.detach:
		return c.printResult(task, "created")
	}
	c.env.Logf("%s created", formatTaskName(task))
	follower := &taskFollower{env: c.env, cluster: clusterClient, remote: c.remote, showsSession: !c.quiet}
	finished, isSummaryShown, err := follower.followTask(ctx, task)
	if err != nil {
		if ctx.Err() != nil {
			c.env.Logf("The task continues. To cancel it and delete its workspace: kubectl delete qwentask -n %s %s", task.Namespace, task.Name)
		}
		return err
	}
	return c.reportOutcome(finished, isSummaryShown)
}

func (c *runCommand) reportOutcome(task *v1alpha1.QwenTask, isSummaryShown bool) error {
	status, ready := &task.Status, getReadyCondition(task)
	if !isSummaryShown {
		c.logText(status.Summary)
	}
	c.logText(status.CheckOutput)
	if status.Phase == v1alpha1.TaskSucceeded {
		return c.printResult(task, strings.TrimSpace("succeeded: "+termescape.EscapeLine(ready.Message)+"\n"+termescape.EscapeLine(status.PullRequestURL)))
	}
	if err := c.printResult(task, "failed"); err != nil {
		return err
	}
	return &cli.ExitError{Code: cmp.Or(exitCodeByTaskReason[ready.Reason], exitTaskFailed), Message: ready.Reason + ": " + ready.Message}
}

// logText writes untrusted text, which may have several lines, to standard error.
func (c *runCommand) logText(text string) {
	if text = strings.TrimSpace(text); text != "" {
		fmt.Fprintln(c.env.ErrOut, termescape.EscapeText(text))
	}
}

func (c *runCommand) printResult(task *v1alpha1.QwenTask, state string) error {
	return printObjectState(c.env, c.format, prepareTaskForOutput(task), formatTaskName(task), state)
}
