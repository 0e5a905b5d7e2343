package wire

// Transport names, as they appear in /capabilities.
const (
	TransportREST    = "rest"
	TransportACPHTTP = "acp-http"
	TransportACPWS   = "acp-ws"
)

// HealthParams requests details, which require the token.
type HealthParams struct {
	Deep bool `json:"deep,omitzero"`
}

// Health reports that the daemon is up.
type Health struct {
	Status string `json:"status"`
	*HealthDetails
}

// HealthDetails is what a deep health check adds.
type HealthDetails struct {
	Sessions           int    `json:"sessions"`
	PendingPermissions int    `json:"pendingPermissions"`
	ActivePrompts      int    `json:"activePrompts"`
	ConnectedClients   int    `json:"connectedClients"`
	ChannelAlive       bool   `json:"channelAlive"`
	RecordingDegraded  bool   `json:"recordingDegraded"`
	LastActivityAt     string `json:"lastActivityAt"`
	IdleSinceMs        int64  `json:"idleSinceMs"`
}

// Capabilities lists what works on this daemon with its agent.
type Capabilities struct {
	V                int              `json:"v"`
	ProtocolVersions ProtocolVersions `json:"protocolVersions"`
	DaemonVersion    string           `json:"daemonVersion"`
	QwenCodeVersion  string           `json:"qwenCodeVersion,omitzero"`
	Mode             string           `json:"mode"`
	Features         []string         `json:"features"`
	ModelServices    []string         `json:"modelServices"`
	WorkspaceCwd     string           `json:"workspaceCwd"`
	Transports       []string         `json:"transports"`
	Policy           Policies         `json:"policy"`
	Limits           Limits           `json:"limits"`
}

// ProtocolVersions lists the versions of the REST API.
type ProtocolVersions struct {
	Current   string   `json:"current"`
	Supported []string `json:"supported"`
}

// Policies names the active policies.
type Policies struct {
	Permission PermissionPolicy `json:"permission"`
}

// Limits holds the daemon's limits. An absent limit does not apply.
type Limits struct {
	MaxPendingPromptsPerSession int   `json:"maxPendingPromptsPerSession,omitzero"`
	MaxSessionsPerWorkspace     int   `json:"maxSessionsPerWorkspace,omitzero"`
	SessionRestoreTimeoutMs     int64 `json:"sessionRestoreTimeoutMs,omitzero"`
	MaxBodyBytes                int   `json:"maxBodyBytes,omitzero"`
	// HeartbeatMs is the maximum interval between writes on a stream.
	HeartbeatMs int64 `json:"heartbeatMs,omitzero"`
}

// AuthenticateParams selects one of the methods that initialize lists.
type AuthenticateParams struct {
	MethodID string `json:"methodId"`
	Meta     Object `json:"_meta,omitzero"`
}

// MarkdownParams holds texts to render, each independently.
type MarkdownParams struct {
	Texts []string `json:"texts"`
}

// MarkdownResult holds the HTML of each text.
type MarkdownResult struct {
	HTML []string `json:"html"`
}
