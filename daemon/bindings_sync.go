package daemon

import (
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/syncserver"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
)

func bindSyncOperations(server *syncserver.Server) []operation.Binding {
	return []operation.Binding{
		operation.Bind(wire.GetSyncInfo, server.GetInfo),
		operation.Bind(wire.PullSyncChanges, server.PullChanges),
		operation.Bind(wire.PushSyncChanges, server.PushChanges),
		operation.Bind(wire.UploadSyncChunk, server.UploadChunk),
		operation.Bind(wire.DownloadSyncChunk, server.DownloadChunk),
	}
}
