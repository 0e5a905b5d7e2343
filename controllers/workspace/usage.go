package workspace

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/activity"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace/lifecycle"
)

// recordUse copies the token counts and the time of the last activity from the daemon's
// reading to the status. Neither changes while the workspace is idle, even at midnight.
func recordUse(s *scope, o lifecycle.Observation) {
	if !o.Reading.IsValid() {
		return
	}
	status := &s.workspace.Status
	isUsageChanged := recordTokens(status, o.Reading)
	if status.LastActiveTime == nil {
		return
	}
	// The exact time is recorded if the status is written anyway, or if this may be the last reading.
	tolerance := activity.LastActiveResolution
	if isUsageChanged || o.Suspended {
		tolerance = time.Second
	}
	if lastActive := o.Reading.GetLastActiveTime(); lastActive.Sub(status.LastActiveTime.Time) > tolerance {
		status.LastActiveTime = new(metav1.NewTime(lastActive))
	}
}

func recordTokens(status *v1alpha1.QwenWorkspaceStatus, reading activity.Reading) (isChanged bool) {
	if reading.Usage == nil {
		return false
	}
	var recorded v1alpha1.Usage
	if status.Usage != nil {
		recorded = *status.Usage
	}
	total := reading.Usage.Total
	if recorded.InputTokens == total.InputTokens && recorded.OutputTokens == total.OutputTokens {
		return false
	}
	status.Usage = &v1alpha1.Usage{
		InputTokens: total.InputTokens, OutputTokens: total.OutputTokens, CachedTokens: total.CachedTokens,
		Today: reading.Usage.Today.Sum(), Date: reading.Usage.ResetsAt.UTC().AddDate(0, 0, -1).Format(time.DateOnly),
	}
	return true
}
