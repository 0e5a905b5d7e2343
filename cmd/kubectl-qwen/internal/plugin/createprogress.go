package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/target"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
)

// warningConditions do not affect Ready, so the user would not otherwise see them.
var warningConditions = []string{
	v1alpha1.ConditionVolumeReused, v1alpha1.ConditionVolumeFull, v1alpha1.ConditionOutOfMemory, v1alpha1.ConditionGitLFSMissing,
}

// creationProgress waits for a new workspace, and reports its progress on standard error.
type creationProgress struct {
	env                  *cli.Env
	cluster              *cluster.Client
	remote               *target.Target
	timeout              time.Duration
	timeoutIncludesSetup bool

	// printedWarnings is keyed by condition type.
	printedWarnings map[string]bool
}

// waitUntilUsable returns the workspace once it is Ready and its setup commands have succeeded.
func (p *creationProgress) waitUntilUsable(ctx context.Context) (*v1alpha1.QwenWorkspace, error) {
	p.printedWarnings = map[string]bool{}
	deadline := time.Now().Add(p.timeout)
	options := p.env.NewWaitOptions(p.remote.Name, p.timeout)
	options.OnUpdate = p.printWarnings
	ws, err := p.cluster.WaitUntilReady(ctx, p.remote.Name, options)
	if err != nil || meta.FindStatusCondition(ws.Status.Conditions, v1alpha1.ConditionSetupComplete) == nil {
		return ws, err
	}

	if p.timeoutIncludesSetup {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	failure, err := p.followSetup(ctx)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, &cluster.NotReadyError{Workspace: ws.Name, Namespace: ws.Namespace, State: "still running its setup commands"}
	case err != nil:
		return nil, err
	case failure != "":
		return nil, fmt.Errorf("workspace %q is running, but its setup failed: %s; investigate with `%s`, or edit spec.setup to run it again",
			ws.Name, failure, p.remote.FormatCommand("shell"))
	}
	if ws, err = p.cluster.GetWorkspace(context.WithoutCancel(ctx), ws.Name); err == nil {
		p.printWarnings(ws)
	}
	return ws, err
}

func (p *creationProgress) printWarnings(ws *v1alpha1.QwenWorkspace) {
	for _, conditionType := range warningConditions {
		condition := meta.FindStatusCondition(ws.Status.Conditions, conditionType)
		if condition != nil && condition.Status == metav1.ConditionTrue && !p.printedWarnings[conditionType] {
			p.printedWarnings[conditionType] = true
			p.env.Logf("warning: %s: %s", condition.Reason, condition.Message)
		}
	}
}

// followSetup waits for the setup commands, and returns the cause of their failure or "". If the daemon is
// unreachable, for example because the user may not read the token, it waits for the condition instead.
func (p *creationProgress) followSetup(ctx context.Context) (failure string, err error) {
	var status wire.SetupStatus
	err = p.remote.RunWithClient(ctx, func(daemon *client.Client) (err error) {
		out := termescape.NewWriter(p.env.ErrOut)
		status, err = streamSetupOutput(ctx, daemon, out)
		return errors.Join(err, out.EndLine())
	})
	if err == nil || ctx.Err() != nil {
		return status.Error, err
	}
	p.env.Logf("warning: waiting for the setup commands without their output: %v", err)
	options := cluster.WaitOptions{Timeout: math.MaxInt64, OnProgress: func(string) {}, OnUpdate: p.printWarnings}
	ws, err := p.cluster.WaitUntilSetupEnded(ctx, p.remote.Name, options)
	if err != nil {
		return "", err
	}
	if setup := meta.FindStatusCondition(ws.Status.Conditions, v1alpha1.ConditionSetupComplete); setup != nil && setup.Reason == v1alpha1.ReasonSetupFailed {
		return setup.Message, nil
	}
	return "", nil
}

// streamSetupOutput copies the output of the setup commands to out until they end.
func streamSetupOutput(ctx context.Context, daemon *client.Client, out io.Writer) (wire.SetupStatus, error) {
	for params := (wire.SetupParams{}); ; {
		page, err := daemon.GetSetup(ctx, params)
		if err == nil {
			_, err = io.WriteString(out, page.Output)
		}
		if err != nil || page.State != wire.SetupRunning && page.Output == "" {
			return page.SetupStatus, err
		}
		params.Offset = page.NextOffset
	}
}
