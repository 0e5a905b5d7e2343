package workspace

import (
	"context"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/podstate"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace/lifecycle"
)

const (
	// deliveryTimeout is how long an annotation normally takes to reach the daemon's file.
	deliveryTimeout = 1500 * time.Millisecond
	// unconfirmedResyncCount is the number of resyncs after a change that the daemon does not acknowledge.
	unconfirmedResyncCount = 2
)

// controlDelivery tracks the last change of the annotations that the daemon
// reads. A kubelet that is already refreshing a pod's files misses a change
// until its periodic sync a minute later. A resync is another change of the pod, which avoids that delay.
type controlDelivery struct {
	changeTime, lastResyncTime time.Time
	pendingResyncs             int
}

func (d *controlDelivery) recordChange(now time.Time, willBeAcknowledged bool) {
	d.changeTime, d.lastResyncTime = now, now
	if !willBeAcknowledged {
		d.pendingResyncs = unconfirmedResyncCount
	}
}

func (d *controlDelivery) recordResync(now time.Time) {
	d.lastResyncTime, d.pendingResyncs = now, max(d.pendingResyncs-1, 0)
}

// getResyncTime returns when the next resync is due, or false if none is needed.
func (d *controlDelivery) getResyncTime(o lifecycle.Observation, stopRequest string) (time.Time, bool) {
	reading, acknowledged := o.Reading, ""
	if reading.Stop != nil {
		acknowledged = reading.Stop.Request
	}
	missed := o.Pod.DaemonRunning && reading.IsValid() && reading.Time.Sub(d.lastResyncTime) >= deliveryTimeout/2 && acknowledged != stopRequest
	// Back off exponentially, to bound pod patches while the daemon does not acknowledge stopRequest.
	delay := min(max(deliveryTimeout, d.lastResyncTime.Sub(d.changeTime)), maxRetryDelay)
	return d.lastResyncTime.Add(delay), missed || d.pendingResyncs > 0
}

func readControl(pod *corev1.Pod) lifecycle.Control {
	return lifecycle.Control{
		Diverted:    pod.Labels[v1alpha1.LabelServing] != "true",
		StopRequest: pod.Annotations[v1alpha1.AnnotationStopRequest],
	}
}

// controlPatcher updates the metadata of a running pod that changes without a replacement.
type controlPatcher struct{ eviction evictionPolicy }

func (p *controlPatcher) patchPod(ctx context.Context, s *scope, delivery *controlDelivery, result *podResult, token tokenState, canDivert bool) error {
	pod, observed := result.pod, result.observation.Pod
	if observed == nil {
		*delivery = controlDelivery{}
		return nil
	}
	control := result.decision.Control
	control.Diverted = control.Diverted && canDivert
	annotations := buildDaemonAnnotations(pod, control.StopRequest, token)
	s.desired.SetBudgetAnnotation(annotations)
	if !maps.Equal(annotations, pod.Annotations) {
		// A reading confirms a new stop request, and no other change.
		delivery.recordChange(s.now, control.StopRequest != "" && control.StopRequest != observed.Control.StopRequest)
	}
	if !observed.Terminating {
		willSleep := result.observation.SleepAfter > 0 && s.workspace.Status.Phase != v1alpha1.PhaseFailed
		if !s.desired.IsTemplateMissing() {
			p.eviction.setAnnotations(annotations, s.desired.Spec.PodTemplate, willSleep)
		}
		if dueTime, needed := delivery.getResyncTime(result.observation, control.StopRequest); needed && s.now.Before(dueTime) {
			s.requeueAfter(dueTime.Sub(s.now))
		} else if needed {
			delivery.recordResync(s.now)
			annotations[v1alpha1.AnnotationResync] = s.now.UTC().Format(time.RFC3339Nano)
		}
	}
	if control == observed.Control && maps.Equal(annotations, pod.Annotations) {
		return nil
	}
	return client.IgnoreNotFound(s.children.Patch(ctx, pod, func() {
		pod.Labels[v1alpha1.LabelServing], pod.Annotations = strconv.FormatBool(!control.Diverted), annotations
	}))
}

// buildDaemonAnnotations returns the annotations of pod with new values for those that the daemon reads as files.
func buildDaemonAnnotations(pod *corev1.Pod, stopRequest string, token tokenState) map[string]string {
	annotations := make(map[string]string, len(pod.Annotations))
	maps.Copy(annotations, pod.Annotations)
	delete(annotations, v1alpha1.AnnotationStopRequest)
	if stopRequest != "" {
		annotations[v1alpha1.AnnotationStopRequest] = stopRequest
	}
	if token.known {
		annotations[v1alpha1.AnnotationTokenHash] = token.hash
		if podstate.SupportsGrants(pod) {
			annotations[v1alpha1.AnnotationGrants] = token.grants
		}
	}
	// A restarted daemon cannot find out by itself why its container was killed.
	for _, status := range pod.Status.ContainerStatuses {
		if killTime := getOOMKillTime(status); status.Name == v1alpha1.ContainerName && !killTime.IsZero() {
			annotations[v1alpha1.AnnotationOOMKilledAt] = killTime.UTC().Format(time.RFC3339)
		}
	}
	return annotations
}
