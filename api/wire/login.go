package wire

// ProviderQwenOAuth is the one provider that has a device flow.
const ProviderQwenOAuth = "qwen-oauth"

// Events of a device flow, which every live session logs. Each carries a DeviceFlowNotice.
const (
	EventDeviceFlowStarted    EventType = "auth_device_flow_started"
	EventDeviceFlowThrottled  EventType = "auth_device_flow_throttled"
	EventDeviceFlowAuthorized EventType = "auth_device_flow_authorized"
	EventDeviceFlowFailed     EventType = "auth_device_flow_failed"
	EventDeviceFlowCancelled  EventType = "auth_device_flow_cancelled"
)

// States of a device flow.
const (
	FlowPending    = "pending"
	FlowAuthorized = "authorized"
	FlowExpired    = "expired"
	FlowError      = "error"
	FlowCancelled  = "cancelled"
)

// StartDeviceFlowParams names the provider to log in to.
type StartDeviceFlowParams struct {
	ProviderID string `json:"providerId" code:"invalid_request"`
}

// DeviceFlowRef names a device flow.
type DeviceFlowRef struct {
	ID string `json:"id"`
}

// DeviceFlow is a login by RFC 8628. Its times are Unix milliseconds.
type DeviceFlow struct {
	DeviceFlowID string `json:"deviceFlowId"`
	ProviderID   string `json:"providerId"`
	Status       string `json:"status"`
	CreatedAt    int64  `json:"createdAt"`
	ExpiresAt    int64  `json:"expiresAt"`
	IntervalMs   int64  `json:"intervalMs"`
	LastPolledAt int64  `json:"lastPolledAt,omitzero"`
	ErrorKind    string `json:"errorKind,omitzero"`
	Hint         string `json:"hint,omitzero"`

	// The rest is shown to the client that started the flow, while it is pending.
	UserCode                string `json:"userCode,omitzero"`
	VerificationURI         string `json:"verificationUri,omitzero"`
	VerificationURIComplete string `json:"verificationUriComplete,omitzero"`
	InitiatorClientID       string `json:"initiatorClientId,omitzero"`
}

// DeviceFlowStarted is a new flow or, if Attached, the one that was pending.
type DeviceFlowStarted struct {
	DeviceFlow
	Attached bool `json:"attached"`
}

// IsCreated implements CreationResult.
func (f *DeviceFlowStarted) IsCreated() bool { return !f.Attached }

// DeviceFlowNotice reports on a flow. It never holds a code or a token.
type DeviceFlowNotice struct {
	DeviceFlowID string `json:"deviceFlowId"`
	ProviderID   string `json:"providerId,omitzero"`
	ExpiresAt    int64  `json:"expiresAt,omitzero"`
	IntervalMs   int64  `json:"intervalMs,omitzero"`
	ErrorKind    string `json:"errorKind,omitzero"`
	Hint         string `json:"hint,omitzero"`
}

// AuthStatus lists the stored logins and those in progress.
type AuthStatus struct {
	WorkspaceRef
	Providers                    []AuthProvider     `json:"providers"`
	PendingDeviceFlows           []DeviceFlowNotice `json:"pendingDeviceFlows"`
	SupportedDeviceFlowProviders []string           `json:"supportedDeviceFlowProviders"`
}

// AuthProvider is a stored login.
type AuthProvider struct {
	Cell
	ProviderID string `json:"providerId"`
	ExpiresAt  int64  `json:"expiresAt,omitzero"`
}
