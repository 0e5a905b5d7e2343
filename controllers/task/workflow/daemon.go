package workflow

import (
	"context"
	"errors"
	"math"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
)

const (
	// callTimeout exceeds the time that the agent may take to start.
	callTimeout = 3 * time.Minute
	// maxServerErrors limits the tries of a call that the daemon fails, as when the git server is down.
	maxServerErrors = 10
	// maxResponseBytes bounds the operator's memory, since the agent can take control of its pod.
	maxResponseBytes = 4 << 20

	commandWait = 30 * time.Second
	// commandTimeout is the daemon's maximum. The task's own timeout cancels a check.
	commandTimeout = 30 * 24 * time.Hour
)

var retryBackoff = wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.2, Cap: 10 * time.Second, Steps: math.MaxInt}

// capacityCodes reject a request until other clients' work has ended.
var capacityCodes = []string{wire.CodeCommandLimit, wire.CodePromptQueueFull, wire.CodeSessionLimit, wire.CodeSubscriberLimit, wire.CodeMemoryLimit}

// httpClient ignores proxy variables. It keeps no idle connection, since a pod's address may be reassigned.
var httpClient = &http.Client{Transport: limitedTransport{&http.Transport{
	DisableKeepAlives: true,
	DialContext: (&net.Dialer{
		Timeout: 5 * time.Second, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Interval: 5 * time.Second, Count: 3},
	}).DialContext,
}}}

// limitedTransport fails the read of a response body beyond maxResponseBytes.
type limitedTransport struct{ next http.RoundTripper }

func (t limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponseBytes)
	}
	return response, err
}

// ErrNoDaemon is the error of a Locator while the workspace has no running daemon.
var ErrNoDaemon = errors.New("the workspace has no running daemon")

// Locator returns the current URL and token of a workspace's daemon.
type Locator func(context.Context) (url, token string, err error)

// daemon calls idempotent operations, and retries them across restarts of the pod.
type daemon struct {
	locate Locator
	// presence is a value of wire.HeaderPresence.
	presence string
	// onUnreachable, if set, is called after each try that did not reach the daemon.
	onUnreachable func()
	// client is nil after an error, so that the next try locates the daemon again.
	client *client.Client
}

// callOperation retries op until it succeeds, the daemon rejects it, or ctx is done.
func (d *daemon) callOperation[P, R any](ctx context.Context, op wire.Op[P, R], params P) (result R, err error) {
	err = d.retryRequest(ctx, func(ctx context.Context, c *client.Client) (err error) {
		result, err = client.Call(ctx, c, op, params)
		return err
	})
	return result, err
}

// runCommand starts or joins the command of params, and returns its final state. It calls onRunning before each wait.
func (d *daemon) runCommand(ctx context.Context, params wire.RunCommandParams, onRunning func()) (wire.Command, error) {
	params.TimeoutMs = commandTimeout.Milliseconds()
	command, err := d.callOperation(ctx, wire.RunCommand, params)
	for err == nil && command.State == wire.CommandRunning {
		onRunning()
		command, err = d.callOperation(ctx, wire.GetCommand, wire.GetCommandParams{CommandID: params.CommandID, WaitMs: commandWait.Milliseconds()})
	}
	return command, err
}

func (d *daemon) retryRequest(ctx context.Context, request func(context.Context, *client.Client) error) error {
	backoff, serverErrorCount := retryBackoff, 0
	for {
		err := d.tryOnce(ctx, request)
		if err == nil || ctx.Err() != nil {
			return err
		}
		switch rejection, ok := errors.AsType[*wire.Error](err); {
		case !ok, rejection.Code == wire.CodeDaemonDraining, rejection.Code == wire.CodeUnauthorized: // The token may be in rotation.
			if d.onUnreachable != nil {
				d.onUnreachable()
			}
		case slices.Contains(capacityCodes, rejection.Code):
		case rejection.Status < http.StatusInternalServerError, rejection.Code == wire.CodeNotSupported:
			return err
		default:
			if serverErrorCount++; serverErrorCount == maxServerErrors {
				return err
			}
		}
		if !errors.Is(err, ErrNoDaemon) {
			logr.FromContextOrDiscard(ctx).Info("Retrying a request to the task's daemon", "error", describeForLog(err))
		}
		if err := sleep(ctx, backoff.Step()); err != nil {
			return err
		}
	}
}

// describeForLog omits the message of a daemon's error, which may quote a secret.
func describeForLog(err error) string {
	if rejection, ok := errors.AsType[*wire.Error](err); ok {
		return rejection.Code
	}
	return err.Error()
}

func (d *daemon) tryOnce(ctx context.Context, request func(context.Context, *client.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if d.client == nil {
		url, token, err := d.locate(ctx)
		if err != nil {
			return err
		}
		d.client = client.New(client.NewREST(client.Config{Presence: d.presence, Resolver: func(context.Context, bool) (client.Endpoint, error) {
			return client.Endpoint{URL: url, Token: token, HTTPClient: httpClient}, nil
		}}))
	}
	err := request(ctx, d.client)
	if err != nil && !wire.HasCode(err, wire.CodeCommandNotFound) && !wire.HasCode(err, wire.CodeNotSupported) {
		d.closeClient()
	}
	return err
}

func (d *daemon) closeClient() {
	if d.client != nil {
		_ = d.client.Close() // A REST transport holds no connection.
		d.client = nil
	}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
