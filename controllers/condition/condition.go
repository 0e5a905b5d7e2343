// Package condition describes the states that a reconciler reports in status conditions.
//
// A Cause is not an error. An error is logged and retried with backoff, whereas
// a Cause is shown to the user, and a watch or a slow requeue detects the fix.
package condition

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
)

// maxMessageBytes keeps a message within the size limit of an Event's note.
const maxMessageBytes = 1000

// Cause is the reason and the message of a condition.
type Cause struct {
	Reason, Message string
	// Stalled is true if a user has to intervene. Otherwise the cause is expected to clear by itself.
	Stalled bool
	// NeedsPolling is true if the cause depends on objects that no watch covers.
	NeedsPolling bool
	// LogValues are key-value pairs for the operator's log that readers of the status must not see.
	LogValues []any
}

// New returns a cause that needs no intervention.
func New(reason, format string, args ...any) *Cause {
	return &Cause{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// NewStalled returns a cause that a user has to fix.
func NewStalled(reason, format string, args ...any) *Cause {
	return &Cause{Reason: reason, Message: fmt.Sprintf(format, args...), Stalled: true}
}

// NewTemplateMissing returns the cause for a reference to a template that does not exist.
func NewTemplateMissing(namespace string, reference *v1alpha1.TemplateRef) *Cause {
	return NewStalled(v1alpha1.ReasonTemplateMissing, "%s %q, named by templateRef, does not exist in namespace %q.", v1alpha1.TemplateKind, reference.Name, namespace)
}

// WithPolling sets NeedsPolling and returns c.
func (c *Cause) WithPolling() *Cause {
	c.NeedsPolling = true
	return c
}

// FromError returns the cause for an error that an immediate retry would not
// fix, such as a rejection by admission. It returns nil for any other error.
func FromError(err error) *Cause {
	if conflict, ok := errors.AsType[*apply.OwnershipError](err); ok {
		if conflict.AwaitingCleanup {
			return New(v1alpha1.ReasonAwaitingCleanup, "%v, and is being deleted.", conflict).WithPolling()
		}
		return NewStalled(v1alpha1.ReasonNameConflict, "%v. Delete it, or rename the %s.", conflict, conflict.OwnerKind).WithPolling()
	}
	if stale, ok := errors.AsType[*apply.StaleCacheError](err); ok {
		return New(v1alpha1.ReasonStarting, "%v.", stale).WithPolling()
	}
	switch {
	case IsNamespaceTerminating(err):
		return nil
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return NewStalled(v1alpha1.ReasonInvalidSpec, "%v", err).WithPolling()
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " quota: "): // The API status has no structured cause for quotas.
		return NewStalled(v1alpha1.ReasonQuotaExceeded, "%v", err).WithPolling()
	case apierrors.IsForbidden(err):
		return NewStalled(v1alpha1.ReasonForbidden, "%v", err).WithPolling()
	}
	return nil
}

// IsNamespaceTerminating reports whether err rejects a write because the namespace is being deleted.
func IsNamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// SelectPrimary returns the first stalled cause, otherwise the first cause, otherwise nil.
func SelectPrimary(causes []*Cause) *Cause {
	if len(causes) == 0 {
		return nil
	}
	return causes[max(slices.IndexFunc(causes, func(c *Cause) bool { return c.Stalled }), 0)]
}

// Setter edits the conditions of an object, and stamps each with the object's generation.
type Setter struct {
	Conditions *[]metav1.Condition
	Generation int64
}

// Set adds or updates the condition of conditionType.
func (s Setter) Set(conditionType string, isTrue bool, cause *Cause) {
	status := metav1.ConditionFalse
	if isTrue {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(s.Conditions, metav1.Condition{
		Type: conditionType, Status: status, ObservedGeneration: s.Generation,
		Reason: cause.Reason, Message: TruncateMessage(cause.Message),
	})
}

// UpdateGenerations stamps every existing condition, including those that the caller leaves unchanged.
func (s Setter) UpdateGenerations() {
	for index := range *s.Conditions {
		(*s.Conditions)[index].ObservedGeneration = s.Generation
	}
}

// SetOrRemove sets the condition of conditionType to True, or removes it if cause is nil.
func (s Setter) SetOrRemove(conditionType string, cause *Cause) {
	if cause == nil {
		meta.RemoveStatusCondition(s.Conditions, conditionType)
		return
	}
	s.Set(conditionType, true, cause)
}

// TruncateMessage removes the middle of a long message, because the last lines of a log name the failure.
func TruncateMessage(message string) string {
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes/5] + " … " + message[len(message)-maxMessageBytes*3/4:]
	}
	return strings.ToValidUTF8(message, "")
}
