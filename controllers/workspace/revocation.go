package workspace

import (
	"context"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
)

// revocationRetryDelay is the interval at which a terminating pod receives the valid credentials.
const revocationRetryDelay = 5 * time.Second

// sendRevocations sends the valid credentials to the daemon of a terminating pod. The kubelet
// does not deliver the annotations of such a pod, whose running turns keep it up for minutes.
func (m *podManager) sendRevocations(ctx context.Context, s *scope, result *podResult, token tokenState) error {
	if pod := result.observation.Pod; pod == nil || !pod.Terminating || !pod.DaemonRunning || !token.known {
		return nil
	}
	grants, err := access.ParseGrants(token.grants)
	retained := wire.RetainedCredentials{TokenSHA256: token.hash}
	for _, grant := range grants {
		retained.GrantIDs = append(retained.GrantIDs, grant.ID)
	}
	m.poller.SendRetainedCredentials(ctx, newPollTarget(s.key, result.pod), retained)
	s.requeueAfter(revocationRetryDelay)
	return err
}
