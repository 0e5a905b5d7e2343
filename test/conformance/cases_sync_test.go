package conformance

import (
	"bytes"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// callSync requires the checkout of callGit.
func callSync(r *recorder) {
	info := r.expectSuccess(wire.GetSyncInfo.Operation, nil, `"baseCommit"`)
	r.records = r.records[:len(r.records)-1] // The id is random.
	var encoded bytes.Buffer
	testutil.RequireNoError(r.t, filesync.WritePayload(r.t.Context(), gitrepo.Repository{}, filesync.Payload{BaseCommit: info["baseCommit"].(string)}, &encoded))
	request, checkoutID := encoded.Bytes(), strings.Repeat("A", 26)

	pull := object{"workspaceId": info["workspaceId"], "checkoutId": checkoutID, "transferId": strings.Repeat("B", 26)}
	r.expectSuccess(wire.UploadSyncChunk.Operation, withMember(pull, "data", request[:10]), `{}`)
	r.expectUncomparedSuccess(wire.PullSyncChanges.Operation, withMember(withMember(pull, "offset", 10), "data", request[10:]), `"data":"H4sI`) // gzip
	r.expectUncomparedSuccess(wire.DownloadSyncChunk.Operation, withMember(pull, "offset", 1), `"size"`)

	push := withMember(pull, "transferId", strings.Repeat("C", 26))
	r.expectRejection(wire.PushSyncChanges.Operation, withMember(push, "data", request[:10]), wire.CodeInvalidParams)
	r.expectRejection(wire.PushSyncChanges.Operation, withMember(push, "offset", 10), wire.CodeInvalidParams)
	r.expectRejection(wire.PushSyncChanges.Operation, withMember(push, "checkoutId", "../other"), wire.CodeInvalidParams)
	r.expectRejection(wire.PushSyncChanges.Operation, withMember(push, "workspaceId", checkoutID), wire.CodeSyncResetRequired)
	r.expectSuccess(wire.PushSyncChanges.Operation, withMember(push, "data", request), `"data":"H4sI`)
}
