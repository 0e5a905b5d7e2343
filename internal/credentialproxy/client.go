package credentialproxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/modelproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokencounter"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

const (
	reconnectInterval = 100 * time.Millisecond
	barrierTimeout    = 2 * time.Second
)

// Observer receives what a Client learns, on the Client's goroutine.
type Observer interface {
	// HandleReport receives a report on a model request.
	HandleReport(modelproxy.Report)
	// HandleUsage receives the token counts after a connection and after each change, if the proxy counts tokens.
	HandleUsage(tokencounter.Snapshot)
	// SetProxyConnected is called when the connection to the proxy is established, and when it is lost.
	SetProxyConnected(isConnected bool)
}

// Client is the daemon's connection to the proxy. After SIGTERM, the proxy serves while a Client is connected.
type Client struct {
	endpoint  Endpoint
	observer  Observer
	transport http.Transport // The zero value uses no company proxy.
	ready     chan struct{}
	markReady func()
	// barriers holds, by id, the channel that is closed when that barrier arrives.
	barriers sync.Map
}

// Connect returns at once, and keeps a connection to endpoint until ctx is done.
func Connect(ctx context.Context, endpoint Endpoint, observer Observer) *Client {
	c := &Client{endpoint: endpoint, observer: observer, ready: make(chan struct{})}
	c.markReady = sync.OnceFunc(func() { close(c.ready) })
	go func() {
		defer c.transport.CloseIdleConnections()
		for ctx.Err() == nil {
			c.readReports(ctx)
			select {
			case <-time.After(reconnectInterval):
			case <-ctx.Done():
			}
		}
	}()
	return c
}

// WaitReady returns once the client has connected for the first time.
func (c *Client) WaitReady(ctx context.Context) error {
	select {
	case <-c.ready:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the credential proxy is not listening on %s: %w", c.endpoint.Address(), context.Cause(ctx))
	}
}

// WaitForReports returns once the observer has all that the proxy knew at the call, or after barrierTimeout.
// Without it, the agent's error for a model request can overtake the report on that request.
func (c *Client) WaitForReports(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, barrierTimeout)
	defer cancel()
	if err := c.WaitReady(ctx); err != nil {
		return err
	}
	id, arrived := rand.Text(), make(chan struct{})
	c.barriers.Store(id, arrived)
	defer c.barriers.Delete(id)
	response, err := c.sendRequest(ctx, http.MethodPost, id)
	if err != nil {
		return err
	}
	_ = response.Body.Close() // It is empty.
	return syncutil.WaitForClose(ctx, arrived)
}

func (c *Client) sendRequest(ctx context.Context, method, query string) (*http.Response, error) {
	target := url.URL{Scheme: "http", Host: c.endpoint.Address(), Path: reportsPath, RawQuery: query}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.endpoint.Placeholder)
	return c.transport.RoundTrip(request)
}

// readReports makes one connection, and returns when it fails or ends.
func (c *Client) readReports(ctx context.Context) {
	response, err := c.sendRequest(ctx, http.MethodGet, "")
	if err != nil {
		return
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return
	}
	c.observer.SetProxyConnected(true)
	c.markReady()
	for decoder := json.NewDecoder(response.Body); ; {
		var message streamMessage
		if decoder.Decode(&message) != nil {
			break
		}
		if message.Report != nil {
			c.observer.HandleReport(*message.Report)
		}
		if message.Usage != nil {
			c.observer.HandleUsage(*message.Usage)
		}
		if arrived, isAwaited := c.barriers.LoadAndDelete(message.Barrier); isAwaited {
			close(arrived.(chan struct{}))
		}
	}
	if ctx.Err() == nil {
		c.observer.SetProxyConnected(false)
	}
}
