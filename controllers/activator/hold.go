package activator

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Delays before the next attempt, unless the workspace or its pod changes earlier.
const (
	connectionRetryDelay = 20 * time.Millisecond
	drainingRetryDelay   = 250 * time.Millisecond
	noDaemonRetryDelay   = time.Second
)

var errBodyTooLarge = wire.Errorf(wire.CodeBodyTooLarge, "the request body exceeds %d bytes", wire.MaxBodyBytes)

// heldRequest is the http.RoundTripper of one request. It retries the request until a daemon accepts it.
type heldRequest struct {
	activator   *Activator
	reservation *reservation
	// clientCtx is the request's context without ReverseProxy's trace, which would forward "100 Continue".
	clientCtx context.Context
	key       types.NamespacedName
	arrivedAt time.Time
	// passive means that the request must not wake the workspace.
	passive bool
	body    []byte
}

// holdRequest buffers the body of r, so that each attempt gets a new reader.
func (a *Activator) holdRequest(w http.ResponseWriter, r *http.Request, key types.NamespacedName) (*heldRequest, error) {
	if r.ContentLength > wire.MaxBodyBytes {
		return nil, errBodyTooLarge
	}
	reservation, err := a.registry.reserveRequest(key)
	if err != nil {
		return nil, err
	}
	h := &heldRequest{
		activator: a, reservation: reservation, clientCtx: r.Context(), key: key, arrivedAt: time.Now(),
		passive: r.Header.Get(wire.HeaderPresence) == wire.PresencePassive || isHealthCheck(r),
	}
	if r.ContentLength == 0 {
		return h, nil
	}
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(h.arrivedAt.Add(a.holdTimeout)) // HTTP/1 and HTTP/2 both support deadlines.
	if _, err := io.Copy(h, r.Body); err != nil {
		reservation.release()
		if _, isLimitError := errors.AsType[*wire.Error](err); !isLimitError {
			err = wire.Errorf(wire.CodeInvalidRequest, "reading the request body: %v", err)
		}
		return nil, err
	}
	_ = controller.SetReadDeadline(time.Time{})
	return h, nil
}

// Write appends chunk to the buffered body, or fails if that exceeds a limit.
func (h *heldRequest) Write(chunk []byte) (int, error) {
	if len(h.body)+len(chunk) > wire.MaxBodyBytes {
		return 0, errBodyTooLarge
	}
	if err := h.reservation.addBytes(int64(len(chunk))); err != nil {
		return 0, err
	}
	h.body = append(h.body, chunk...)
	return len(chunk), nil
}

// RoundTrip does not wait for the pod to be ready: the daemon accepts requests
// while its agent starts, seconds before the probe and the endpoints are updated.
func (h *heldRequest) RoundTrip(r *http.Request) (*http.Response, error) {
	defer func() { // A stream can last for hours, and must not retain the buffer.
		h.body = nil
		h.reservation.release()
	}()
	ctx, holdTimeout := r.Context(), h.activator.holdTimeout
	expired := time.After(time.Until(h.arrivedAt.Add(holdTimeout)))
	for {
		changed := h.reservation.watchChange() // Before getState, so that no change is missed.
		state, err := h.activator.workspaces.getState(ctx, h.key)
		if err != nil {
			return nil, err
		}
		retryDelay, waitReason := noDaemonRetryDelay, ""
		switch {
		case state.asleep && h.passive:
			return nil, errAsleep
		case state.asleep:
			h.wakeWorkspace(ctx, state.workspace)
		case state.daemonAddress != "":
			sentAt := time.Now()
			response, retryable, err := h.sendAttempt(r, state.daemonAddress)
			switch {
			case err == nil && !isDrainingResponse(response):
				holdDuration.Observe(sentAt.Sub(h.arrivedAt).Seconds())
				return response, nil
			case err == nil:
				response.Body.Close()
				retryDelay, waitReason = drainingRetryDelay, "Its pod is finishing a turn before it is replaced."
			case retryable:
				retryDelay = connectionRetryDelay
			default:
				return nil, err
			}
		}
		if err := state.getTerminalError(); err != nil {
			return nil, err
		}
		select {
		case <-changed:
		case <-time.After(retryDelay):
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-expired:
			return nil, state.newUnavailableError("the workspace did not start within %s: %s", holdTimeout, cmp.Or(waitReason, state.ready.Message))
		}
	}
}

// wakeWorkspace sends one wake request per resource version of workspace, however many requests are held.
func (h *heldRequest) wakeWorkspace(ctx context.Context, workspace *v1alpha1.QwenWorkspace) {
	if workspace.HasPendingWake() || !h.reservation.claimWake(workspace.ResourceVersion) {
		return
	}
	if err := h.activator.workspaces.requestWake(ctx, workspace); err != nil {
		h.activator.logger.Error(err, "Cannot wake the workspace", "workspace", h.key)
		h.reservation.claimWake("") // Reset the claim, so that the next iteration retries.
	}
}

// sendAttempt sends r to address once. After an error, retryable reports
// whether r can be sent again without taking effect twice.
func (h *heldRequest) sendAttempt(r *http.Request, address string) (response *http.Response, retryable bool, err error) {
	// An exiting daemon drops connections that it has just accepted. A request
	// whose body the daemon has not requested is known to have had no effect.
	var bodyRequested atomic.Bool
	attempt := r.Clone(httptrace.WithClientTrace(h.clientCtx, &httptrace.ClientTrace{Got100Continue: func() { bodyRequested.Store(true) }}))
	attempt.URL.Host = address
	attempt.Body, attempt.ContentLength, attempt.TransferEncoding = http.NoBody, int64(len(h.body)), nil
	if len(h.body) > 0 {
		attempt.Body = io.NopCloser(bytes.NewReader(h.body))
		attempt.Header.Set("Expect", "100-continue")
	}
	response, err = h.activator.transport.RoundTrip(attempt)
	netErr, isNetError := errors.AsType[*net.OpError](err)
	unsent := isNetError && netErr.Op == "dial" || len(h.body) > 0 && !bodyRequested.Load()
	return response, unsent || r.Method == http.MethodGet || r.Method == http.MethodHead, err
}

// isDrainingResponse reports whether a stopping daemon rejected the request. The response body stays readable.
func isDrainingResponse(response *http.Response) bool {
	if response.StatusCode != http.StatusServiceUnavailable {
		return false
	}
	prefix, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // The next read of the body returns the same error.
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(prefix), response.Body), response.Body}
	var apiErr wire.Error
	return wire.Unmarshal(prefix, &apiErr) == nil && (apiErr.Code == wire.CodeDaemonDraining || apiErr.Code == wire.CodeDaemonShutdown)
}
