package workspace

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// scope is the workspace of one reconciliation. Steps pass their results by return value, not through scope.
type scope struct {
	key types.NamespacedName
	// workspace is a private copy. Each step sets the status fields that it owns.
	workspace *v1alpha1.QwenWorkspace
	// desired is workspace with its template and the defaults applied.
	desired  *resources.Workspace
	children *apply.Client
	now      time.Time
	// requeueDelay is the shortest delay passed to requeueAfter, or 0.
	requeueDelay time.Duration
}

// requeueAfter requests another reconciliation within delay. It ignores a delay that is not positive.
func (s *scope) requeueAfter(delay time.Duration) {
	if delay > 0 && (s.requeueDelay == 0 || delay < s.requeueDelay) {
		s.requeueDelay = delay
	}
}

// buildKey returns the key of the object called name in the workspace's namespace.
func (s *scope) buildKey(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: s.key.Namespace, Name: name}
}

// stepResults collects the results of steps. A step returns a cause for the
// status to report, or an error for the controller to retry.
type stepResults struct {
	causes []*condition.Cause
	errors []error
	// blocked is true once a required step has failed: no pod may start, so none is stopped for a replacement.
	blocked bool
}

// recordStep stores the result of a step. An error that a retry would not fix becomes a cause.
func (r *stepResults) recordStep(cause *condition.Cause, err error) {
	if cause != nil {
		r.causes = append(r.causes, cause)
	}
	if rejection := condition.FromError(err); rejection != nil {
		r.causes = append(r.causes, rejection)
	} else if err != nil {
		r.errors = append(r.errors, err)
	}
}

// requireStep is recordStep for a step without which no pod may start.
func (r *stepResults) requireStep(cause *condition.Cause, err error) {
	r.blocked = r.blocked || cause != nil || err != nil
	r.recordStep(cause, err)
}

// recordValue is recordStep for a step that also returns a value.
func (r *stepResults) recordValue[T any](value T, cause *condition.Cause, err error) T {
	r.recordStep(cause, err)
	return value
}

// requireValue is requireStep for a step that also returns a value.
func (r *stepResults) requireValue[T any](value T, cause *condition.Cause, err error) T {
	r.requireStep(cause, err)
	return value
}
