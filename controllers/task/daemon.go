package task

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/podstate"
	"qwenworkspace.dev/qwen-workspaces/controllers/reference"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/controllers/task/workflow"
)

// daemonClient builds the jobs that call the daemon of a task's workspace.
type daemonClient struct {
	cache, apiReader client.Reader
	inspectInterval  time.Duration
}

// buildJob returns the work of a job of kind. The work retains no reference to task or workspace.
func (c *daemonClient) buildJob(kind jobKind, task *v1alpha1.QwenTask, workspace *v1alpha1.QwenWorkspace) jobFunc {
	locate, attempt := c.newLocator(workspace), task.Status.Attempt
	spec := &workflow.Spec{
		TaskName: client.ObjectKeyFromObject(task).String(), SessionID: getSessionID(task),
		Prompt: task.Spec.Prompt, Check: normalizeScript(task.Spec.Check), Branch: task.GetBranch(),
		MaxAttempts: max(task.Spec.MaxAttempts, attempt), // A lowered limit lets the current attempt finish.
	}
	switch kind {
	case jobPrepare:
		return func(ctx context.Context, _ func(workflow.Progress)) *workflow.Result {
			return workflow.Prepare(ctx, spec, locate)
		}
	case jobCancel:
		result := newTimeoutFailure(task)
		return func(ctx context.Context, _ func(workflow.Progress)) *workflow.Result {
			result.Usage = workflow.Cancel(ctx, spec, locate, attempt)
			return result
		}
	case jobInspect:
		return func(ctx context.Context, report func(workflow.Progress)) *workflow.Result {
			workflow.WaitUntilDisposable(ctx, locate, c.inspectInterval, report)
			return nil
		}
	default:
		return func(ctx context.Context, report func(workflow.Progress)) *workflow.Result {
			return workflow.Run(ctx, spec, locate, report)
		}
	}
}

// getSessionID derives the id from the task, so that a repeated creation finds the same session.
func getSessionID(task *v1alpha1.QwenTask) string { return string(task.UID) }

// normalizeScript accepts a script that was saved on Windows, and maps a blank script to "".
func normalizeScript(script string) string {
	return strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(script, "\uFEFF"), "\r\n", "\n"))
}

// newLocator addresses the pod, not its Service: a pod that has left the Service may still be finishing a turn.
func (c *daemonClient) newLocator(workspace *v1alpha1.QwenWorkspace) workflow.Locator {
	key, uid := client.ObjectKeyFromObject(workspace), workspace.UID
	return func(ctx context.Context) (url, token string, err error) {
		workspace, pod := &v1alpha1.QwenWorkspace{}, &corev1.Pod{}
		if c.cache.Get(ctx, key, workspace, client.UnsafeDisableDeepCopy) != nil || workspace.UID != uid ||
			c.cache.Get(ctx, key, pod, client.UnsafeDisableDeepCopy) != nil || !metav1.IsControlledBy(pod, workspace) ||
			podstate.GetDaemonState(pod) == nil || podstate.HasExited(pod) {
			return "", "", workflow.ErrNoDaemon
		}
		secret := resources.SecretReference{Name: workspace.Status.TokenSecretName, Key: workspace.Status.TokenSecretKey}
		tokens, err := reference.ReadSecretValues(ctx, c.apiReader, key.Namespace, secret)
		if err != nil {
			return "", "", err
		}
		if len(tokens) != 1 {
			return "", "", fmt.Errorf("no token is in key %q of Secret %q", secret.Key, secret.Name)
		}
		return "http://" + podstate.GetAddress(pod, v1alpha1.APIPort), tokens[0], nil
	}
}
