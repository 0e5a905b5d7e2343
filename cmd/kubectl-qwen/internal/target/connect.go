package target

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
	"qwenworkspace.dev/qwen-workspaces/internal/textdecode"
)

// LocateFunc looks up the daemon. It wakes the workspace if wake is true.
type LocateFunc func(ctx context.Context, wake bool) (cluster.Location, error)

// ResolveEndpoint is a client.Resolver.
func (locate LocateFunc) ResolveEndpoint(ctx context.Context, wake bool) (client.Endpoint, error) {
	location, err := locate(ctx, wake)
	return location.Endpoint, err
}

// NewLocator returns a function that reads the current address and token on each call.
func (t *Target) NewLocator() (LocateFunc, error) {
	if t.URL != "" {
		httpClient, err := newHTTPClient(t.caFile)
		if err != nil {
			return nil, err
		}
		return func(context.Context, bool) (cluster.Location, error) {
			token, err := t.ReadToken()
			if err != nil {
				return cluster.Location{}, client.Permanent(err)
			}
			return cluster.Location{Endpoint: client.Endpoint{URL: t.URL, Token: token, HTTPClient: httpClient}}, nil
		}, nil
	}
	locator, err := t.newClusterLocator()
	if err != nil {
		return nil, err
	}
	// TokenVariable is ignored here, because it may hold the token of another workspace.
	if t.TokenFile != "" {
		locator.GetToken = func(context.Context, *v1alpha1.QwenWorkspace) (string, error) { return t.ReadToken() }
		return locator.Locate, nil
	}
	t.login = newLoginLocator(locator, t.env.NewAuthenticator(t.command.Context(), locator.Client))
	return t.login.locateWorkspace, nil
}

// newClusterLocator returns a locator whose GetToken the caller sets.
func (t *Target) newClusterLocator() (*cluster.Locator, error) {
	httpClient, err := newHTTPClient(t.caFile)
	if err != nil {
		return nil, err
	}
	clusterClient, err := t.env.NewCluster()
	if err != nil {
		return nil, err
	}
	return &cluster.Locator{
		Client: clusterClient, Workspace: t.Name, WaitOptions: t.env.NewWaitOptions(t.Name, t.OutageLimit),
		HTTPClient: httpClient, PortForward: t.portForward,
	}, nil
}

// RunWithClient calls run with a reconnecting client, and adds a hint to its error.
func (t *Target) RunWithClient(ctx context.Context, run func(*client.Client) error) error {
	locate, err := t.NewLocator()
	if err != nil {
		return err
	}
	// Wait for the workspace first, so that its start does not count against the connect limit.
	if _, err := locate(ctx, true); err != nil {
		return err
	}
	daemon := client.New(client.NewReconnecting(client.Config{Resolver: locate.ResolveEndpoint}, client.Retry{OutageLimit: t.OutageLimit}))
	defer daemon.Close()
	return t.ExplainError(run(daemon))
}

// NewPassiveClient returns a client that does not retry and does not wake the workspace.
func (t *Target) NewPassiveClient() (*client.Client, error) {
	locate, err := t.NewLocator()
	if err != nil {
		return nil, err
	}
	return client.New(client.NewREST(client.Config{Resolver: locate.ResolveEndpoint, Presence: wire.PresencePassive})), nil
}

// newHTTPClient returns a client that also trusts the authorities in caFile, or nil if caFile is empty.
func newHTTPClient(caFile string) (*http.Client, error) {
	if caFile == "" {
		return nil, nil
	}
	certificates, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(bytes.TrimSpace(textdecode.Decode(certificates))) {
		return nil, fmt.Errorf("--ca-file: %s contains no PEM certificate", caFile)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	// Pings detect a half-open connection, as in the client's default transport.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second}
	return &http.Client{Transport: transport}, nil
}
