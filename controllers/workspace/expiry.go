package workspace

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/activity"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
)

// +kubebuilder:rbac:groups=qwenworkspace.dev,resources=qwenworkspaces,verbs=delete

const (
	// maxNoticePeriod is how long before a deletion it is announced. It spans a weekend.
	maxNoticePeriod = 72 * time.Hour
	// maxDeletionDelay is how long after its announced time a deletion may still happen. A longer
	// delay means an outage, during which no request could wake the workspace and cancel the deletion.
	maxDeletionDelay = 10 * time.Minute
	// noticePollInterval is how soon activity in a running pod cancels an announced deletion.
	noticePollInterval = time.Minute

	volumeDeletedMessage = "Its volume is deleted with it, including work that was not pushed."
)

// expiryManager deletes a workspace that has been inactive for spec.deleteAfter.
type expiryManager struct {
	cluster client.Client
	events  eventReporter
	poller  *activity.Poller
}

// expiryState is what expiryManager keeps between reconciliations.
type expiryState struct {
	// needsPodStop is true while the deletion waits for the pod, which is stopped like
	// that of a suspended workspace. That handshake cannot race with a prompt.
	needsPodStop bool
}

// expireWorkspace schedules, cancels or executes the deletion. claim may be nil.
func (m *expiryManager) expireWorkspace(ctx context.Context, s *scope, state *expiryState, pod *podResult, claim *corev1.PersistentVolumeClaim) error {
	wasPodStopNeeded := state.needsPodStop
	isClaimDeleted := claim != nil && metav1.IsControlledBy(claim, s.workspace)
	if isAnnouncementOutdated(s.workspace, isClaimDeleted) {
		s.workspace.Status.DeletionTime = nil
	}
	isDue := m.scheduleDeletion(s, pod)
	if state.needsPodStop = isDue && pod.pod != nil; state.needsPodStop != wasPodStopNeeded {
		s.requeueAfter(time.Millisecond)
	}
	conditions := condition.Setter{Conditions: &s.workspace.Status.Conditions, Generation: s.workspace.Generation}
	conditions.SetOrRemove(v1alpha1.ConditionDeletionScheduled, describeDeletion(s.workspace.Status.DeletionTime, isClaimDeleted))
	// Without a claim, its step has failed, and its owner reference may contradict storage.whenDeleted.
	isClaimAtRisk := s.desired.Spec.Storage.WhenDeleted == v1alpha1.Retain && (isClaimDeleted || claim == nil && s.workspace.Status.ClaimName != "")
	if !isDue || pod.pod != nil || isClaimAtRisk {
		return nil
	}
	// The version excludes a wake request or an edit that the cache does not have yet.
	err := m.cluster.Delete(ctx, s.workspace.DeepCopy(), client.Preconditions{UID: &s.workspace.UID, ResourceVersion: &s.workspace.ResourceVersion})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("deleting the inactive workspace: %w", err)
	}
	state.needsPodStop = true // A reconciliation from a stale cache must not create a pod.
	log.FromContext(ctx).Info("Deleted an inactive workspace", "deleteAfter", s.desired.Spec.DeleteAfter.Duration, "volumeDeleted", isClaimDeleted)
	m.events.recordEvent(s.workspace, corev1.EventTypeNormal, v1alpha1.ReasonExpired, "The workspace was deleted, as deleteAfter specifies.")
	return nil
}

// isAnnouncementOutdated reports whether the notice period restarts. It does after an edit, so that a resumed or repaired
// workspace has time to start, and once a template or the defaults delete a volume that was announced as retained.
func isAnnouncementOutdated(workspace *v1alpha1.QwenWorkspace, isClaimDeleted bool) bool {
	announcement := meta.FindStatusCondition(workspace.Status.Conditions, v1alpha1.ConditionDeletionScheduled)
	return workspace.Status.ObservedGeneration != workspace.Generation ||
		isClaimDeleted && announcement != nil && !strings.Contains(announcement.Message, volumeDeletedMessage)
}

// scheduleDeletion sets status.deletionTime, and reports whether the deletion is due.
func (m *expiryManager) scheduleDeletion(s *scope, pod *podResult) (isDue bool) {
	status, deleteAfter := &s.workspace.Status, s.desired.Spec.DeleteAfter
	if deleteAfter == nil || deleteAfter.Duration == 0 || s.desired.IsTemplateMissing() || metav1.GetControllerOfNoCopy(s.workspace) != nil {
		status.DeletionTime = nil
		return false
	}
	activeTimes := []time.Time{s.workspace.CreationTimestamp.Time}
	if status.LastActiveTime != nil {
		activeTimes = append(activeTimes, status.LastActiveTime.Time)
	}
	observed, reading := pod.observation.Pod, pod.observation.Reading
	if reading.IsValid() {
		activeTimes = append(activeTimes, reading.GetLastActiveTime())
	}
	var announcedTime time.Time
	if status.DeletionTime != nil {
		announcedTime = status.DeletionTime.Time
	}
	deletionTime, noticeTime := computeDeletionTime(s.now, slices.MaxFunc(activeTimes, time.Time.Compare), announcedTime, deleteAfter.Duration)
	if deletionTime.IsZero() {
		status.DeletionTime = nil
		s.requeueAfter(noticeTime.Sub(s.now))
		return false
	}

	isDue = !s.now.Before(deletionTime)
	if observed != nil && observed.DaemonRunning && !observed.Terminating {
		interval := noticePollInterval
		if isDue {
			interval = time.Second
		}
		m.poller.SchedulePoll(newPollTarget(s.key, pod.pod), interval)
		if !reading.IsValid() {
			return false // A daemon whose activity is unknown may be in use.
		}
		isDue = isDue && !reading.Time.Before(deletionTime)
	}
	status.DeletionTime = new(metav1.NewTime(deletionTime))
	s.requeueAfter(deletionTime.Sub(s.now))
	return isDue
}

// computeDeletionTime returns when to delete a workspace, or the zero time before noticeTime. announcedTime
// is the previous result. A deletion is never earlier than announced, and always follows a full notice period.
func computeDeletionTime(now, lastActiveTime, announcedTime time.Time, deleteAfter time.Duration) (deletionTime, noticeTime time.Time) {
	expiryTime, noticePeriod := lastActiveTime.Add(deleteAfter), min(deleteAfter/2, maxNoticePeriod)
	if noticeTime = expiryTime.Add(-noticePeriod); now.Before(noticeTime) {
		return time.Time{}, noticeTime
	}
	deletionTime = announcedTime
	// The tolerance covers the jitter of a time that is computed from each reading.
	if announcedTime.IsZero() || now.Sub(announcedTime) > maxDeletionDelay || expiryTime.Sub(announcedTime) > time.Second {
		deletionTime = now.Add(noticePeriod + time.Second).Truncate(time.Second) // The API stores whole seconds.
	}
	return deletionTime, noticeTime
}

func describeDeletion(deletionTime *metav1.Time, isClaimDeleted bool) *condition.Cause {
	if deletionTime == nil {
		return nil
	}
	volume := "Its volume is retained."
	if isClaimDeleted {
		volume = volumeDeletedMessage
	}
	return condition.New(v1alpha1.ReasonInactive, "The workspace is inactive, and will be deleted at %s. %s To keep it, use it or set deleteAfter to 0.",
		deletionTime.UTC().Format(time.RFC3339), volume)
}
