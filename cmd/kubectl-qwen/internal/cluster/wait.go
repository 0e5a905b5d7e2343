package cluster

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// WaitOptions configure a wait for a workspace.
type WaitOptions struct {
	Timeout time.Duration
	// OnProgress is called each time that the reason for the wait changes.
	OnProgress func(state string)
	// OnUpdate, if set, receives each version of the workspace, the last included.
	OnUpdate func(*v1alpha1.QwenWorkspace)

	// pollInterval, if not 0, also evaluates the predicate while the workspace does not change.
	pollInterval time.Duration
}

// A predicate reports whether a workspace is in the desired state. An error ends the wait.
type predicate func(*v1alpha1.QwenWorkspace) (bool, error)

// WaitUntilReady waits until the workspace would serve a request.
func (c *Client) WaitUntilReady(ctx context.Context, name string, options WaitOptions) (*v1alpha1.QwenWorkspace, error) {
	return c.waitUntil(ctx, name, options, func(ws *v1alpha1.QwenWorkspace) (bool, error) {
		return isStatusCurrent(ws) && meta.IsStatusConditionTrue(ws.Status.Conditions, v1alpha1.ConditionReady), getTerminalError(ws)
	})
}

// WaitUntilSetupEnded waits until the condition SetupComplete reports a success or a failure.
func (c *Client) WaitUntilSetupEnded(ctx context.Context, name string, options WaitOptions) (*v1alpha1.QwenWorkspace, error) {
	return c.waitUntil(ctx, name, options, func(ws *v1alpha1.QwenWorkspace) (bool, error) {
		setup := meta.FindStatusCondition(ws.Status.Conditions, v1alpha1.ConditionSetupComplete)
		return setup == nil || setup.Status == metav1.ConditionTrue || setup.Reason == v1alpha1.ReasonSetupFailed, getTerminalError(ws)
	})
}

// WaitUntilSuspended waits until the workspace's pod has stopped.
func (c *Client) WaitUntilSuspended(ctx context.Context, name string, options WaitOptions) (*v1alpha1.QwenWorkspace, error) {
	return c.waitUntil(ctx, name, options, func(ws *v1alpha1.QwenWorkspace) (bool, error) {
		return isStatusCurrent(ws) && ws.Status.Phase == v1alpha1.PhaseSuspended, nil
	})
}

const rewatchDelay = 200 * time.Millisecond

var errWatchClosed = errors.New("the watch was closed")

// waitUntil returns the workspace once isDone accepts it, and restarts the watch when the server closes it.
func (c *Client) waitUntil(ctx context.Context, name string, options WaitOptions, isDone predicate) (*v1alpha1.QwenWorkspace, error) {
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	var lastState string
	checkAndReport := func(ws *v1alpha1.QwenWorkspace) (bool, error) {
		if options.OnUpdate != nil {
			options.OnUpdate(ws)
		}
		done, err := isDone(ws)
		if state := describeState(ws); !done && err == nil && state != lastState {
			lastState = state
			options.OnProgress(state)
		}
		return done, err
	}
	for {
		ws, err := c.watchUntil(ctx, name, options.pollInterval, checkAndReport)
		if lastState != "" && ws == nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, &NotReadyError{Workspace: name, Namespace: c.namespace, State: "still " + lastState}
		}
		if !errors.Is(err, errWatchClosed) {
			return ws, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(rewatchDelay):
		}
	}
}

// watchUntil starts a watch only if it must wait, so that a running workspace requires only the verb get.
func (c *Client) watchUntil(ctx context.Context, name string, pollInterval time.Duration, isDone predicate) (*v1alpha1.QwenWorkspace, error) {
	ws, err := c.GetWorkspace(ctx, name)
	if err != nil {
		return nil, err
	}
	var watcher watch.Interface
	for polls := time.Tick(pollInterval); ; {
		if done, err := isDone(ws); err != nil {
			return nil, err
		} else if done {
			return ws, nil
		}
		if watcher == nil {
			// Without a resource version, the first event is the current state.
			watcher, err = c.workspaces.Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
			if err != nil {
				return nil, c.explainError(err, "watch", workspaceResource, name)
			}
			defer watcher.Stop()
			// A deletion before the start of the watch has no event.
			if _, err := c.GetWorkspace(ctx, name); err != nil {
				return nil, err
			}
		}
		select {
		case <-polls:
		case event := <-watcher.ResultChan():
			var ok bool
			if ws, ok = event.Object.(*v1alpha1.QwenWorkspace); !ok {
				return nil, errWatchClosed
			}
			if event.Type == watch.Deleted {
				return nil, c.newNotFoundError(name)
			}
		}
	}
}
