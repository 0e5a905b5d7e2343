package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/client"
)

// refreshTimeout bounds a lookup that can fall back to the cached location.
const refreshTimeout = 3 * time.Second

// Locator looks up the URL and the token of a workspace for each connection.
type Locator struct {
	Client      *Client
	Workspace   string
	WaitOptions WaitOptions
	// HTTPClient connects to the workspace's public host.
	HTTPClient *http.Client
	// PortForward connects through the API server even if there is a public host.
	PortForward bool
	// GetToken returns the bearer token for each connection.
	GetToken func(context.Context, *v1alpha1.QwenWorkspace) (string, error)

	cached atomic.Pointer[Location]
}

// Location is the endpoint of a workspace.
type Location struct {
	client.Endpoint
	// Forwarded is true if the URL works only with the endpoint's HTTPClient.
	Forwarded bool
}

// Locate waits until the workspace is reachable. With a public host, the request
// itself wakes a sleeping workspace. Without one, Locate wakes the workspace or,
// if wake is false, returns client.ErrAsleep.
func (l *Locator) Locate(ctx context.Context, wake bool) (Location, error) {
	cached := l.cached.Load()
	hasFallback := cached != nil && !cached.Forwarded
	if hasFallback {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
	}
	location, err := l.lookUpLocation(ctx, wake, cached != nil)
	switch {
	case err == nil:
		l.cached.Store(&location)
		return location, nil
	case errors.Is(err, client.ErrAsleep):
		return Location{}, err
	case hasFallback && !isFinal(err):
		// A running turn must not depend on the API server, or on credentials for it that have expired.
		return *cached, nil
	case cached == nil || isPermanent(err):
		return Location{}, client.Permanent(err)
	}
	return Location{}, err // A workspace that was reachable may recover, for example after a crash.
}

func (l *Locator) lookUpLocation(ctx context.Context, wake, isReconnect bool) (Location, error) {
	ws, err := l.Client.waitUntil(ctx, l.Workspace, l.WaitOptions, func(ws *v1alpha1.QwenWorkspace) (bool, error) {
		return l.checkReachable(ctx, ws, wake, isReconnect)
	})
	if err != nil {
		return Location{}, err
	}
	location := Location{Endpoint: client.Endpoint{URL: ws.Status.URL, HTTPClient: l.HTTPClient}, Forwarded: l.usesPortForward(ws)}
	if location.Forwarded {
		location.URL = fmt.Sprintf("http://localhost:%d", v1alpha1.APIPort)
		dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return l.dialTunnel(ctx, ws) }
		location.HTTPClient = &http.Client{Transport: &http.Transport{IdleConnTimeout: time.Minute, DialContext: dial}}
	}
	location.Token, err = l.GetToken(ctx, ws)
	return location, err
}

func (l *Locator) dialTunnel(ctx context.Context, ws *v1alpha1.QwenWorkspace) (net.Conn, error) {
	conn, err := l.Client.dialDaemon(ctx, l.Workspace)
	if isPermanent(err) {
		return nil, client.Permanent(suggestExpose(ws, err))
	}
	return conn, err
}

// suggestExpose extends the denial of a port-forward or of a wake, neither of which a workspace with a host needs.
func suggestExpose(ws *v1alpha1.QwenWorkspace, err error) error {
	if !apierrors.IsForbidden(err) || ws.Status.Host != "" {
		return err
	}
	return newPermanentError(err, "%v, or to set spec.expose, which gives workspace %q a host", err, ws.Name)
}

func (l *Locator) usesPortForward(ws *v1alpha1.QwenWorkspace) bool {
	return l.PortForward || ws.Status.Host == ""
}

// checkReachable is a predicate that also wakes a workspace that needs a port-forward.
func (l *Locator) checkReachable(ctx context.Context, ws *v1alpha1.QwenWorkspace, wake, isReconnect bool) (bool, error) {
	phase := ws.Status.Phase
	if phase == v1alpha1.PhaseRunning || l.isDraining(ctx, ws) {
		return true, nil
	}
	if err := getTerminalError(ws); err != nil {
		return false, err
	}
	switch {
	case !l.usesPortForward(ws):
		return isReconnect || phase.IsAvailable(), nil
	case phase == v1alpha1.PhaseSleeping && !wake:
		return false, client.ErrAsleep
	}
	return false, suggestExpose(ws, l.Client.wakeIfAsleep(ctx, ws))
}

// isDraining reports whether a terminating pod is still running. Its remaining turns may need a vote.
func (l *Locator) isDraining(ctx context.Context, ws *v1alpha1.QwenWorkspace) bool {
	if ws.Status.Phase == v1alpha1.PhaseSleeping {
		return false
	}
	pod, err := l.Client.core.Pods(ws.Namespace).Get(ctx, ws.Name, metav1.GetOptions{})
	return err == nil && pod.DeletionTimestamp != nil && isWorkspaceContainerRunning(pod)
}
