package wire

// Limits of one message of a transfer. Each fits the default body limit of common proxies.
const (
	MaxSyncUploadBytes   = 512 << 10
	MaxSyncDownloadBytes = 2 << 20
)

// SyncInfo is what a checkout needs to start a sync.
type SyncInfo struct {
	// WorkspaceID changes if the workspace's volume is replaced.
	WorkspaceID string `json:"workspaceId"`
	// BaseCommit is the commit that the workspace's changes start from.
	BaseCommit string `json:"baseCommit"`
}

// SyncChunk is part of a transfer's request. A transfer is one pull or push. Its request
// and response are versioned binary payloads, which hold a list of changes and their blobs.
type SyncChunk struct {
	SyncPosition
	Data []byte `json:"data,omitzero"`
}

// SyncPosition is an offset in the request or the response of a transfer.
type SyncPosition struct {
	WorkspaceID string `json:"workspaceId"`
	// CheckoutID identifies the local checkout, which has one transfer at a time.
	CheckoutID string `json:"checkoutId"`
	// TransferID is the idempotency key: a repeated request gets the recorded response.
	TransferID string `json:"transferId"`
	Offset     int64  `json:"offset,omitzero"`
}

// SyncResponse is part of a transfer's response.
type SyncResponse struct {
	// Size is the size of the whole response.
	Size int64  `json:"size"`
	Data []byte `json:"data"`
}
