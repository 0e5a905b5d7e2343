package login

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// pollForToken polls the token endpoint until the user has decided, and then ends the flow.
func (f *Flows) pollForToken(ctx context.Context, current *flow, grant *oauth2.DeviceAuthResponse, verifier string) {
	ctx = withClient(ctx, pollObserver(func(slowDown bool) { f.recordPoll(current, slowDown) }))
	token, err := f.oauth.DeviceAccessToken(ctx, grant, oauth2.VerifierOption(verifier))
	// oauth2 returns at the first network error, although the user may still complete the login.
	for isTransient(err) && ctx.Err() == nil && time.Now().Before(grant.Expiry) {
		grant.Interval = f.doubleInterval(current)
		token, err = f.oauth.DeviceAccessToken(ctx, grant, oauth2.VerifierOption(verifier))
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if ctx.Err() != nil { // The flow was cancelled, so a token that has just arrived is discarded.
		return
	}
	if err != nil {
		status, notice := classifyFailure(err, grant.Expiry)
		f.endFlowLocked(current, status, wire.EventDeviceFlowFailed, notice)
	} else if expiresAt, err := f.credentials.storeToken(token); err != nil {
		f.endFlowLocked(current, wire.FlowError, wire.EventDeviceFlowFailed, wire.DeviceFlowNotice{ErrorKind: wire.CodePersistFailed, Hint: err.Error()})
	} else {
		f.endFlowLocked(current, wire.FlowAuthorized, wire.EventDeviceFlowAuthorized, wire.DeviceFlowNotice{ProviderID: current.ProviderID, ExpiresAt: expiresAt})
	}
}

func (f *Flows) recordPoll(current *flow, slowDown bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	current.LastPolledAt = time.Now().UnixMilli()
	if slowDown && current.Status == wire.FlowPending {
		current.IntervalMs += defaultInterval.Milliseconds()
		f.publishEventLocked(current, wire.EventDeviceFlowThrottled, wire.DeviceFlowNotice{IntervalMs: current.IntervalMs})
	}
}

// doubleInterval doubles the interval, as RFC 8628 advises, up to a minute, and returns it in seconds.
func (f *Flows) doubleInterval(current *flow) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	current.IntervalMs = max(current.IntervalMs, min(2*current.IntervalMs, time.Minute.Milliseconds()))
	return current.IntervalMs / 1000
}

func isTransient(err error) bool {
	if rejection, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return rejection.Response.StatusCode >= http.StatusInternalServerError || rejection.Response.StatusCode == http.StatusTooManyRequests
	}
	_, network := errors.AsType[*url.Error](err)
	return network
}

func classifyFailure(err error, expiry time.Time) (status string, notice wire.DeviceFlowNotice) {
	var code string
	if rejection, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		code = rejection.ErrorCode
	}
	switch {
	case code == wire.CodeAccessDenied, code == wire.CodeInvalidGrant:
		return wire.FlowError, wire.DeviceFlowNotice{ErrorKind: code, Hint: describeError(err)}
	case code == wire.CodeExpiredToken, !time.Now().Before(expiry):
		return wire.FlowExpired, wire.DeviceFlowNotice{ErrorKind: wire.CodeExpiredToken, Hint: "the code has expired: start again"}
	}
	return wire.FlowError, wire.DeviceFlowNotice{ErrorKind: wire.CodeUpstreamError, Hint: describeError(err)}
}

// describeError omits the provider's error description, which may echo the device code.
func describeError(err error) string {
	if rejection, ok := errors.AsType[*oauth2.RetrieveError](err); ok && rejection.ErrorCode != "" {
		return fmt.Sprintf("the provider answered %.40q", rejection.ErrorCode)
	} else if ok {
		return fmt.Sprintf("the provider answered with status %d", rejection.Response.StatusCode)
	}
	if network, ok := errors.AsType[*url.Error](err); ok {
		return "the provider cannot be reached: " + network.Err.Error()
	}
	return "the provider's answer is not valid OAuth"
}

func withClient(ctx context.Context, transport http.RoundTripper) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport, Timeout: requestTimeout})
}

// pollObserver is a transport that reports each poll, since oauth2 has no callback for that.
type pollObserver func(slowDown bool)

func (report pollObserver) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil {
		return nil, err
	}
	var result struct {
		Error string `json:"error"`
	}
	report(wire.Unmarshal(body, &result) == nil && result.Error == "slow_down")
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}
