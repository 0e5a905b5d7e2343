package cluster

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

const taskResource = "qwentasks"

// CreateTask creates task. With dryRun, the server only validates it.
func (c *Client) CreateTask(ctx context.Context, task *v1alpha1.QwenTask, dryRun bool) (*v1alpha1.QwenTask, error) {
	options := metav1.CreateOptions{FieldManager: fieldManager}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	created, err := c.tasks.Create(ctx, task, options)
	if apierrors.IsAlreadyExists(err) {
		return nil, newPermanentError(err, "task %q already exists in namespace %q: choose another name, or omit the name", task.Name, c.namespace)
	}
	return created, c.wrapTaskError(err, "create")
}

// ListTasks reads the tasks that match labelSelector.
func (c *Client) ListTasks(ctx context.Context, labelSelector string) (*v1alpha1.QwenTaskList, error) {
	list, err := c.tasks.List(ctx, metav1.ListOptions{LabelSelector: labelSelector})
	return list, c.wrapTaskError(err, "list")
}

func (c *Client) wrapTaskError(err error, verb string) error {
	if apierrors.IsUnexpectedServerError(err) && apierrors.IsNotFound(err) {
		return newPermanentError(err, "the cluster at %s has no QwenTask resource: install or upgrade the operator", c.config.Host)
	}
	return c.explainError(err, verb, taskResource, "")
}

// WaitUntilTaskFinished calls onUpdate with each version of task, and returns the final
// one. It fails if the API server is unreachable for outageLimit.
func (c *Client) WaitUntilTaskFinished(ctx context.Context, task *v1alpha1.QwenTask, outageLimit time.Duration, onUpdate func(*v1alpha1.QwenTask)) (*v1alpha1.QwenTask, error) {
	for lastContact := time.Now(); ; {
		finished, err := c.watchTask(ctx, task, onUpdate)
		switch {
		case errors.Is(err, errWatchClosed):
			lastContact = time.Now()
		case err == nil, isPermanent(err), time.Since(lastContact) > outageLimit:
			return finished, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(rewatchDelay):
		}
	}
}

// watchTask returns errWatchClosed if the server ends the watch before the task has finished.
func (c *Client) watchTask(ctx context.Context, task *v1alpha1.QwenTask, onUpdate func(*v1alpha1.QwenTask)) (*v1alpha1.QwenTask, error) {
	current, err := c.rereadTask(ctx, task)
	if err != nil {
		return nil, err
	}
	if onUpdate(current); current.Status.Phase.IsFinished() {
		return current, nil
	}
	// Without a resource version, the first event is the current state.
	watcher, err := c.tasks.Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", task.Name).String()})
	if err != nil {
		return nil, c.wrapTaskError(err, "watch")
	}
	defer watcher.Stop()
	// A deletion before the start of the watch has no event.
	if _, err := c.rereadTask(ctx, task); err != nil {
		return nil, err
	}
	for event := range watcher.ResultChan() {
		current, isTask := event.Object.(*v1alpha1.QwenTask)
		if !isTask || current.UID != task.UID {
			break
		}
		if onUpdate(current); current.Status.Phase.IsFinished() {
			return current, nil
		}
		if event.Type == watch.Deleted {
			return nil, newTaskDeletedError(task)
		}
	}
	return nil, errWatchClosed
}

func (c *Client) rereadTask(ctx context.Context, task *v1alpha1.QwenTask) (*v1alpha1.QwenTask, error) {
	current, err := c.tasks.Get(ctx, task.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && current.UID != task.UID {
		return nil, newTaskDeletedError(task)
	}
	return current, c.wrapTaskError(err, "get")
}

func newTaskDeletedError(task *v1alpha1.QwenTask) error {
	return newPermanentError(nil, "task %q was deleted before its outcome was read", task.Name)
}
