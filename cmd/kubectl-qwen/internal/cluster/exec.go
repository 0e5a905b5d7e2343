package cluster

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// DaemonPath is the path of qwend in the workspace container.
const DaemonPath = "/opt/qwend/qwend"

// podPollInterval applies while a container can start without a change of the workspace's status.
const podPollInterval = time.Second

// WaitUntilExecutable waits until the workspace container runs, and wakes a sleeping
// workspace. The workspace need not be Ready, so that its files stay accessible
// while the agent cannot start.
func (c *Client) WaitUntilExecutable(ctx context.Context, name string, options WaitOptions) (*v1alpha1.QwenWorkspace, error) {
	options.pollInterval = podPollInterval
	return c.waitUntil(ctx, name, options, func(ws *v1alpha1.QwenWorkspace) (bool, error) {
		switch ws.Status.Phase {
		case v1alpha1.PhaseRunning:
			return true, nil
		case v1alpha1.PhaseSleeping, v1alpha1.PhaseSuspended:
			if err := getTerminalError(ws); err != nil {
				return false, err
			}
			return false, c.wakeIfAsleep(ctx, ws)
		}
		pod, err := c.core.Pods(c.namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil && pod.DeletionTimestamp == nil && isWorkspaceContainerRunning(pod) && metav1.IsControlledBy(pod, ws) {
			return true, nil
		}
		terminalErr := getTerminalError(ws)
		if terminalErr != nil && apierrors.IsForbidden(err) {
			return false, newPermanentError(terminalErr, "%v; to use its pod in this state, ask an administrator for permission to get pods", terminalErr)
		}
		return false, terminalErr
	})
}

func isWorkspaceContainerRunning(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.Name == v1alpha1.ContainerName && status.State.Running != nil
	})
}

// ExecCommand runs command in the workspace container, and keeps the workspace awake
// meanwhile. If command fails, the error has an ExitStatus method.
func (c *Client) ExecCommand(ctx context.Context, ws *v1alpha1.QwenWorkspace, command []string, streams remotecommand.StreamOptions) error {
	execURL := c.newPodRequest(ws.Name, "exec").VersionedParams(&corev1.PodExecOptions{
		Container: v1alpha1.ContainerName,
		// `qwend exec` removes the daemon's secrets from the environment, which the agent could read in /proc.
		Command: append([]string{DaemonPath, "exec"}, command...),
		Stdin:   streams.Stdin != nil,
		Stdout:  streams.Stdout != nil,
		Stderr:  streams.Stderr != nil,
		TTY:     streams.Tty,
	}, scheme.ParameterCodec).URL()
	webSocketExecutor, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, execURL.String())
	if err != nil {
		return err
	}
	spdyExecutor, err := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, execURL)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go c.keepAwake(ctx, ws)
	err = webSocketExecutor.StreamWithContext(ctx, streams)
	if isWebSocketRejected(err) {
		// If both upgrades fail, keep the WebSocket's error: only it has the API server's status.
		if spdyErr := spdyExecutor.StreamWithContext(ctx, streams); spdyErr == nil || !strings.HasPrefix(spdyErr.Error(), "unable to upgrade") {
			err = spdyErr
		}
	}
	return c.explainError(err, "get and create", "pods/exec", ws.Name)
}

// keepAwake renews the wake annotation until ctx is done, because the daemon does not count an exec as activity.
func (c *Client) keepAwake(ctx context.Context, ws *v1alpha1.QwenWorkspace) {
	interval := 30 * time.Second
	if sleepAfter := cmp.Or(ws.Spec.SleepAfter, ws.Status.Template.SleepAfter); sleepAfter != nil && sleepAfter.Duration > 0 {
		interval = max(time.Second, min(interval, sleepAfter.Duration/3))
	}
	for ctx.Err() == nil {
		_ = c.requestWake(ctx, ws.Name) // The exec must also work for a user who may not patch the workspace.
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}

func (c *Client) newPodRequest(name, subresource string) *rest.Request {
	return c.core.RESTClient().Post().Namespace(c.namespace).Resource("pods").Name(name).SubResource(subresource)
}

// isWebSocketRejected reports whether the API server or a proxy rejected the upgrade, before any stream was read.
func isWebSocketRejected(err error) bool {
	return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
}
