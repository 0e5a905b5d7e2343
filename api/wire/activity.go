package wire

import "time"

// Activity is the body of /activity on the admin port. It has no session id
// or content, because that port requires no token.
type Activity struct {
	// Busy is true while any of the counts below is not zero, or a setup command is running.
	Busy bool `json:"busy"`
	// Turns counts running and queued turns, the agent's own included.
	Turns              int `json:"turns"`
	PendingPermissions int `json:"pendingPermissions"`
	// BackgroundCommands counts the agent's running commands. A session whose
	// agent does not answer counts as one.
	BackgroundCommands int `json:"backgroundCommands"`
	// OpenRequests counts the requests and streams that keep the workspace awake.
	OpenRequests int `json:"openRequests"`
	// LastActive is when the daemon started or was last busy.
	LastActive time.Time `json:"lastActive"`
	// IdleMs is the time since LastActive, which needs no agreement on clocks.
	IdleMs int64 `json:"idleMs"`
	// AgentError is why the agent's last start failed.
	AgentError string `json:"agentError,omitzero"`
	// Stop is present while a planned stop is requested.
	Stop *StopStatus `json:"stop,omitzero"`
	// VolumeExhausted is the resource that the volume has run out of, or "".
	VolumeExhausted VolumeResource `json:"volumeExhausted,omitzero"`
	// LastOOMKill is when the daemon last saw the kernel kill a process of its container for lack of memory.
	LastOOMKill time.Time `json:"lastOOMKill,omitzero"`
	// Setup is present if the workspace has setup commands.
	Setup *SetupStatus `json:"setup,omitzero"`
	// GrantsDigest is the SHA-256 of the grants file in effect. It is absent if there is no valid file.
	GrantsDigest string `json:"grantsDigest,omitzero"`
	// GitLFSMissing is true if the checkout uses Git LFS and git-lfs is not on the agent's PATH.
	GitLFSMissing bool `json:"gitLFSMissing,omitzero"`
	// Usage is present once the credential proxy has reported it.
	Usage *UsageSummary `json:"usage,omitzero"`
}

// VolumeResource is a resource that a volume can run out of.
type VolumeResource string

// Values of VolumeResource.
const (
	VolumeBytes  VolumeResource = "bytes"
	VolumeInodes VolumeResource = "inodes"
)

// StopStatus is the daemon's half of the handshake before a planned stop.
type StopStatus struct {
	// Request repeats the content of the stop request file.
	Request string `json:"request"`
	// Ready means that no turn runs and none is admitted until the request is withdrawn.
	Ready bool `json:"ready"`
}

// PathRetainedCredentials is the route of the admin port to which RetainedCredentials are posted.
const PathRetainedCredentials = "/retained-credentials"

// RetainedCredentials makes a draining daemon revoke every other credential, because the kubelet does
// not update the files of a terminating pod. The request has no token, so it can make no credential valid.
type RetainedCredentials struct {
	TokenSHA256 string   `json:"tokenSHA256"`
	GrantIDs    []string `json:"grantIds"`
}
