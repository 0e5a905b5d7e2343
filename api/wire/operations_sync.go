package wire

// The operations of `kubectl qwen connect --sync`.
var (
	GetSyncInfo = defineOperation[None, SyncInfo](Operation{
		Name: "syncInfo", Summary: "Get the workspace's id and base commit for a sync",
		Method: "_qwen/workspace/sync/info", Route: "GET /workspace/sync", Features: []string{"workspace_sync"},
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	PullSyncChanges = defineOperation[SyncChunk, SyncResponse](Operation{
		Name: "pullSyncChanges", Summary: "Read the workspace's changes since a checkout's last pull",
		Method: "_qwen/workspace/sync/pull", Route: "POST /workspace/sync/pull",
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"checkoutId", "size"},
	})
	PushSyncChanges = defineOperation[SyncChunk, SyncResponse](Operation{
		Name: "pushSyncChanges", Summary: "Merge a checkout's changes into the workspace's files",
		Method: "_qwen/workspace/sync/push", Route: "POST /workspace/sync/push",
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"checkoutId"},
	})
	UploadSyncChunk = defineOperation[SyncChunk, None](Operation{
		Name: "uploadSyncChunk", Summary: "Store a chunk of a large request, whose last chunk is sent with the pull or push",
		Method: "_qwen/workspace/sync/upload", Route: "POST /workspace/sync/upload",
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"checkoutId"},
	})
	DownloadSyncChunk = defineOperation[SyncPosition, SyncResponse](Operation{
		Name: "downloadSyncChunk", Summary: "Read a further chunk of a large response",
		Method: "_qwen/workspace/sync/download", Route: "GET /workspace/sync/download",
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
)
