package target

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
)

const (
	// deliveryTimeout is how long a new token may take to reach the daemon.
	deliveryTimeout = 30 * time.Second
	// deliveryPollInterval is the interval at which the daemon reads its token files.
	deliveryPollInterval = 200 * time.Millisecond
)

var errTokenNotDelivered = errors.New("the workspace rejects the new token: check that the operator is running")

// WaitUntilTokenAccepted waits until the workspace Name accepts a new token. It does not wake the workspace.
func (t *Target) WaitUntilTokenAccepted(ctx context.Context, token string) error {
	locator, err := t.newClusterLocator()
	if err != nil {
		return err
	}
	locator.GetToken = func(context.Context, *v1alpha1.QwenWorkspace) (string, error) { return token, nil }
	err = pollUntilAuthorized(ctx, LocateFunc(locator.Locate).ResolveEndpoint, false)
	if wire.HasCode(err, wire.CodeWorkspaceAsleep) {
		return nil
	}
	return t.ExplainError(err)
}

// pollUntilAuthorized sends requests until one is not rejected for its token. They are passive unless wake is true.
// wire.CodeWorkspaceAsleep proves nothing: a pod that is about to stop serves the next waking request, and may lack the token.
func pollUntilAuthorized(ctx context.Context, resolver client.Resolver, wake bool) error {
	config := client.Config{Resolver: markTokenAsNew(resolver)}
	if !wake {
		config.Presence = wire.PresencePassive
	}
	daemon := client.New(client.NewREST(config))
	defer daemon.Close()
	wasRejected := false
	err := wait.PollUntilContextTimeout(ctx, deliveryPollInterval, deliveryTimeout, true, func(ctx context.Context) (bool, error) {
		_, err := daemon.GetCapabilities(ctx)
		switch {
		case err != nil && wasRejected && ctx.Err() != nil:
			return false, nil
		case wire.HasCode(err, wire.CodeUnauthorized):
			wasRejected = true
			return false, nil
		}
		return true, err
	})
	if wasRejected && errors.Is(err, context.DeadlineExceeded) {
		return errTokenNotDelivered
	}
	return err
}

// markTokenAsNew adds wire.HeaderAwaitToken to each request, so that a login causes no denial in the audit log.
func markTokenAsNew(resolver client.Resolver) client.Resolver {
	return func(ctx context.Context, wake bool) (client.Endpoint, error) {
		endpoint, err := resolver(ctx, wake)
		httpClient := *cmp.Or(endpoint.HTTPClient, http.DefaultClient)
		httpClient.Transport = newTokenTransport{cmp.Or(httpClient.Transport, http.DefaultTransport)}
		endpoint.HTTPClient = &httpClient
		return endpoint, err
	}
}

type newTokenTransport struct{ next http.RoundTripper }

func (t newTokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set(wire.HeaderAwaitToken, "true")
	return t.next.RoundTrip(request)
}
