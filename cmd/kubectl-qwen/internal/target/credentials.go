package target

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/login"
)

// loginLocator locates a workspace with the credential of the Kubernetes user.
type loginLocator struct {
	locator       *cluster.Locator
	authenticator *login.Authenticator

	// current is the latest credential, and verified the latest that the daemon is known to have loaded.
	current, verified atomic.Pointer[login.Credential]
}

func newLoginLocator(locator *cluster.Locator, authenticator *login.Authenticator) *loginLocator {
	l := &loginLocator{locator: locator, authenticator: authenticator}
	locator.GetToken = l.getToken
	return l
}

func (l *loginLocator) getToken(ctx context.Context, ws *v1alpha1.QwenWorkspace) (string, error) {
	credential, err := l.authenticator.GetCredential(ctx, ws)
	if err == nil {
		l.current.Store(&credential)
	}
	return credential.Token, err
}

// locateWorkspace is a LocateFunc. It waits until the daemon has loaded a new grant, because a client does not retry a rejected first connection.
func (l *loginLocator) locateWorkspace(ctx context.Context, wake bool) (cluster.Location, error) {
	location, err := l.locator.Locate(ctx, wake)
	current, verified := l.current.Load(), l.verified.Load()
	if err != nil || time.Since(current.IssuedAt) > deliveryTimeout || verified != nil && verified.Token == current.Token {
		return location, err
	}
	err = pollUntilAuthorized(ctx, func(context.Context, bool) (client.Endpoint, error) { return location.Endpoint, nil }, wake)
	if errors.Is(err, errTokenNotDelivered) {
		return cluster.Location{}, client.Permanent(err)
	}
	if err == nil {
		l.verified.Store(current)
	}
	return location, nil // The caller's own request retries or reports any other error.
}

// usesGrant reports whether the latest token is that of a grant. l may be nil.
func (l *loginLocator) usesGrant() bool {
	return l != nil && l.current.Load() != nil && l.current.Load().Role != ""
}
