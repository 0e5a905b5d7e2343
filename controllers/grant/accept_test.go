package grant

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
)

// failingWriter fails every creation with err.
type failingWriter struct {
	client.Writer
	err error
}

func (w failingWriter) Create(context.Context, client.Object, ...client.CreateOption) error {
	return w.err
}

func TestOnlyThePolicysDenialProvesThatItIsEnforced(t *testing.T) {
	newForbidden := func(message string) *apierrors.StatusError {
		return apierrors.NewForbidden(schema.GroupResource{Resource: "qwenaccessgrants"}, "forged", errors.New(message))
	}
	terminating := newForbidden("namespace is being terminated")
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	for name, test := range map[string]struct {
		dryRunErr      error
		expectedReason string
		expectsError   bool
	}{
		"denied by the policy":  {dryRunErr: newForbidden("denied request: " + forgeryDenial)},
		"admitted":              {expectedReason: v1alpha1.ReasonPolicyNotEnforced},
		"denied by a quota":     {dryRunErr: newForbidden("exceeded quota"), expectedReason: v1alpha1.ReasonPolicyNotEnforced},
		"terminating namespace": {dryRunErr: terminating, expectedReason: v1alpha1.ReasonWorkspaceMissing},
		"server unavailable":    {dryRunErr: apierrors.NewServiceUnavailable("restarting"), expectsError: true},
	} {
		cause, err := checkPolicy(t.Context(), failingWriter{err: test.dryRunErr}, "team")
		var reason string
		if cause != nil {
			reason = cause.Reason
		}
		if reason != test.expectedReason || (err != nil) != test.expectsError {
			t.Errorf("%s: reason %q and error %v, expected reason %q and an error: %t", name, reason, err, test.expectedReason, test.expectsError)
		}
	}
}

// The policy may have been absent while no operator was running, whatever a dry run shows afterwards.
func TestGrantCreatedLongBeforeTheOperatorStartedIsRejected(t *testing.T) {
	const reasonOfLaterCheck = "PolicyChecked"
	startTime := time.Now()
	r := &reconciler{getStartTime: func() time.Time { return startTime }}
	s := &scope{
		now: startTime, workspace: &v1alpha1.QwenWorkspace{ObjectMeta: metav1.ObjectMeta{UID: "workspace"}},
		checkPolicy: func() (*condition.Cause, error) { return &condition.Cause{Reason: reasonOfLaterCheck}, nil },
	}
	for age, expected := range map[time.Duration]string{20 * time.Second: reasonOfLaterCheck, 2 * time.Minute: v1alpha1.ReasonOperatorUnavailable} {
		rejection, err := r.findRejection(t.Context(), s, &v1alpha1.QwenAccessGrant{
			ObjectMeta: metav1.ObjectMeta{UID: "grant", CreationTimestamp: metav1.NewTime(startTime.Add(-age))},
			Spec:       v1alpha1.QwenAccessGrantSpec{WorkspaceUID: "workspace", User: "alice", Role: v1alpha1.GrantRoleViewer, TokenSHA256: strings.Repeat("0", 64)},
		})
		if err != nil || rejection.Reason != expected {
			t.Errorf("a grant created %s before the start: %+v, %v; expected the reason %s", age, rejection, err, expected)
		}
	}
}
