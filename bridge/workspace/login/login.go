// Package login logs the agent in by the device flow of RFC 8628, with PKCE.
//
// The daemon polls the provider and stores the tokens where the agent reads
// them; clients poll the daemon. No token or device code leaves this package
// in a result, an event or an error.
package login

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	requestTimeout  = 30 * time.Second
	defaultInterval = 5 * time.Second // Also the increment for each slow_down.
	maxLifetime     = time.Hour
	// A finished flow stays readable for retention, while it is among the last maxFlows.
	retention = 5 * time.Minute
	maxFlows  = 64
)

// Endpoints names an OAuth provider. The zero value disables login.
type Endpoints struct {
	DeviceURL, TokenURL string
	ClientID            string
	Scopes              []string
}

// Flows runs device flows, one at a time.
type Flows struct {
	oauth       oauth2.Config
	credentials Credentials
	publish     func(wire.Event)

	ctx     context.Context
	stop    context.CancelFunc
	polling sync.WaitGroup
	// starting is held during the device authorization request, so that concurrent callers share one flow.
	starting sync.Mutex

	mu    sync.Mutex
	flows []*flow // Oldest first. Only the last can be pending.
}

type flow struct {
	wire.DeviceFlow
	ended  time.Time
	cancel context.CancelFunc
}

// New returns the flows of one provider.
func New(endpoints Endpoints, credentials Credentials, publish func(wire.Event)) *Flows {
	f := &Flows{credentials: credentials, publish: publish, oauth: oauth2.Config{
		ClientID: endpoints.ClientID, Scopes: endpoints.Scopes,
		Endpoint: oauth2.Endpoint{DeviceAuthURL: endpoints.DeviceURL, TokenURL: endpoints.TokenURL, AuthStyle: oauth2.AuthStyleInParams},
	}}
	f.ctx, f.stop = context.WithCancel(context.Background())
	return f
}

// Close stops polling.
func (f *Flows) Close() {
	f.stop()
	f.starting.Lock()
	defer f.starting.Unlock()
	f.polling.Wait()
}

// Start requests a device code, or joins the pending flow.
func (f *Flows) Start(ctx context.Context, p *wire.StartDeviceFlowParams) (*wire.DeviceFlowStarted, error) {
	if p.ProviderID != wire.ProviderQwenOAuth || f.oauth.Endpoint.DeviceAuthURL == "" {
		return nil, wire.Errorf(wire.CodeUnsupportedProvider, "there is no device flow for %.60q", p.ProviderID).
			With("supportedProviders", f.listProviders())
	}
	f.starting.Lock()
	defer f.starting.Unlock()
	if pending := f.getPendingFlow(); pending != nil {
		return &wire.DeviceFlowStarted{DeviceFlow: redactForCaller(ctx, *pending), Attached: true}, nil
	}

	verifier := oauth2.GenerateVerifier()
	grant, err := f.oauth.DeviceAuth(withClient(f.ctx, nil), oauth2.S256ChallengeOption(verifier))
	if err != nil {
		return nil, wire.Errorf(wire.CodeUpstreamError, "the login could not start: %s", describeError(err))
	}
	if grant == nil || grant.DeviceCode == "" || grant.UserCode == "" || grant.VerificationURI == "" {
		return nil, wire.Errorf(wire.CodeUpstreamError, "the provider's response lacks device_code, user_code or verification_uri")
	}
	now := time.Now()
	if latest := now.Add(maxLifetime); grant.Expiry.IsZero() || grant.Expiry.After(latest) {
		grant.Expiry = latest
	}
	interval := defaultInterval
	if grant.Interval > 0 {
		interval = time.Duration(min(grant.Interval, int64(maxLifetime.Seconds()))) * time.Second
	}
	state := wire.DeviceFlow{
		DeviceFlowID: rand.Text(), ProviderID: p.ProviderID, Status: wire.FlowPending,
		CreatedAt: now.UnixMilli(), ExpiresAt: grant.Expiry.UnixMilli(), IntervalMs: interval.Milliseconds(),
		UserCode: grant.UserCode, VerificationURI: grant.VerificationURI, VerificationURIComplete: grant.VerificationURIComplete,
		InitiatorClientID: wire.CallerFrom(ctx).ClientID,
	}
	polling, cancel := context.WithCancel(f.ctx)
	started := &flow{DeviceFlow: state, cancel: cancel}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.flows = append(f.flows[max(0, len(f.flows)+1-maxFlows):], started)
	f.publishEventLocked(started, wire.EventDeviceFlowStarted, wire.DeviceFlowNotice{ProviderID: state.ProviderID, ExpiresAt: state.ExpiresAt})
	f.polling.Go(func() { f.pollForToken(polling, started, grant, verifier) })
	return &wire.DeviceFlowStarted{DeviceFlow: state}, nil
}

// Get returns the state of a flow.
func (f *Flows) Get(ctx context.Context, ref *wire.DeviceFlowRef) (*wire.DeviceFlow, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	found, err := f.findFlowLocked(ref.ID)
	if err != nil {
		return nil, err
	}
	return new(redactForCaller(ctx, found.DeviceFlow)), nil
}

// Cancel ends a flow, if it is pending.
func (f *Flows) Cancel(_ context.Context, ref *wire.DeviceFlowRef) (*wire.None, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	found, err := f.findFlowLocked(ref.ID)
	if err != nil {
		return nil, err
	}
	f.endFlowLocked(found, wire.FlowCancelled, wire.EventDeviceFlowCancelled, wire.DeviceFlowNotice{})
	return &wire.None{}, nil
}

// Logout cancels the pending flow and deletes the stored tokens.
func (f *Flows) Logout() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, candidate := range f.flows {
		f.endFlowLocked(candidate, wire.FlowCancelled, wire.EventDeviceFlowCancelled, wire.DeviceFlowNotice{})
	}
	return f.credentials.removeToken()
}

// Status lists the stored login and the pending flow.
func (f *Flows) Status() *wire.AuthStatus {
	status := &wire.AuthStatus{Providers: f.credentials.getStatus(), SupportedDeviceFlowProviders: f.listProviders()}
	if pending := f.getPendingFlow(); pending != nil {
		status.PendingDeviceFlows = []wire.DeviceFlowNotice{
			{DeviceFlowID: pending.DeviceFlowID, ProviderID: pending.ProviderID, ExpiresAt: pending.ExpiresAt},
		}
	}
	return status
}

func (f *Flows) listProviders() []string {
	if f.oauth.Endpoint.DeviceAuthURL == "" {
		return nil
	}
	return []string{wire.ProviderQwenOAuth}
}

func (f *Flows) getPendingFlow() *wire.DeviceFlow {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last := len(f.flows) - 1; last >= 0 && f.flows[last].Status == wire.FlowPending {
		return new(f.flows[last].DeviceFlow)
	}
	return nil
}

// redactForCaller hides the user code from all but the client that started the flow:
// the user who enters the code decides whose account the agent uses.
func redactForCaller(ctx context.Context, state wire.DeviceFlow) wire.DeviceFlow {
	if state.Status != wire.FlowPending || state.InitiatorClientID != wire.CallerFrom(ctx).ClientID {
		state.UserCode, state.VerificationURI, state.VerificationURIComplete, state.InitiatorClientID = "", "", "", ""
	}
	return state
}

func (f *Flows) findFlowLocked(id string) (*flow, error) {
	for _, candidate := range f.flows {
		if candidate.DeviceFlowID == id && (candidate.ended.IsZero() || time.Since(candidate.ended) < retention) {
			return candidate, nil
		}
	}
	return nil, wire.Errorf(wire.CodeDeviceFlowNotFound, "there is no device flow %.60q", id)
}

// endFlowLocked moves a pending flow to status. It does nothing to a flow that has already ended.
func (f *Flows) endFlowLocked(ended *flow, status string, kind wire.EventType, notice wire.DeviceFlowNotice) {
	if ended.Status != wire.FlowPending {
		return
	}
	ended.cancel()
	ended.Status, ended.ErrorKind, ended.Hint, ended.ended = status, notice.ErrorKind, notice.Hint, time.Now()
	f.publishEventLocked(ended, kind, notice)
}

func (f *Flows) publishEventLocked(about *flow, kind wire.EventType, notice wire.DeviceFlowNotice) {
	notice.DeviceFlowID = about.DeviceFlowID
	event := wire.NewEvent(kind, notice)
	event.Originator = about.InitiatorClientID
	f.publish(event)
}
