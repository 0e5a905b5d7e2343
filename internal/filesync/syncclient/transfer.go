package syncclient

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
)

// runTransfer sends request with op, and stores the blobs of the response.
func (p *pairing) runTransfer(ctx context.Context, op *wire.Operation, transferID string, request filesync.Payload) (filesync.Payload, error) {
	request.NormalizeLineEndings = p.NormalizeLineEndings
	position := wire.SyncPosition{WorkspaceID: p.info.WorkspaceID, CheckoutID: p.CheckoutID, TransferID: transferID}
	upload := &uploader{ctx: ctx, call: p.call, chunk: wire.SyncChunk{SyncPosition: position}}
	if err := filesync.WritePayload(ctx, p.store.Repository(), request, upload); err != nil {
		if upload.err != nil {
			err = upload.err
		}
		return filesync.Payload{}, err
	}
	var first wire.SyncResponse
	if err := p.call(ctx, op, upload.chunk, &first); err != nil {
		return filesync.Payload{}, err
	}
	position.Offset = int64(len(first.Data))
	download := &downloader{ctx: ctx, call: p.call, position: position, size: first.Size, chunk: bytes.NewReader(first.Data)}
	response, storeBlobs, err := filesync.ReadPayload(io.LimitReader(download, filesync.MaxPayloadBytes))
	if err == nil {
		err = storeBlobs(ctx, p.store.Repository())
	}
	if download.err != nil {
		err = download.err
	}
	return response, err
}

// uploader uploads what is written to it, except for the last chunk.
type uploader struct {
	ctx   context.Context
	call  CallFunc
	chunk wire.SyncChunk
	err   error
}

func (u *uploader) Write(data []byte) (int, error) {
	for u.chunk.Data = append(u.chunk.Data, data...); u.err == nil && len(u.chunk.Data) > wire.MaxSyncUploadBytes; {
		full := wire.SyncChunk{SyncPosition: u.chunk.SyncPosition, Data: u.chunk.Data[:wire.MaxSyncUploadBytes]}
		u.err = u.call(u.ctx, wire.UploadSyncChunk.Operation, full, new(wire.None))
		u.chunk.Offset, u.chunk.Data = u.chunk.Offset+wire.MaxSyncUploadBytes, u.chunk.Data[wire.MaxSyncUploadBytes:]
	}
	return len(data), u.err
}

// downloader reads a response from its first chunk on.
type downloader struct {
	ctx  context.Context
	call CallFunc
	// position follows chunk.
	position wire.SyncPosition
	size     int64
	chunk    *bytes.Reader
	err      error
}

func (d *downloader) Read(buffer []byte) (int, error) {
	if d.err == nil && d.chunk.Len() == 0 && d.position.Offset < d.size {
		var next wire.SyncResponse
		if d.err = d.call(d.ctx, wire.DownloadSyncChunk.Operation, d.position, &next); d.err == nil && len(next.Data) == 0 {
			d.err = fmt.Errorf("the workspace's response ends at byte %d of %d", d.position.Offset, d.size)
		}
		d.position.Offset += int64(len(next.Data))
		d.chunk.Reset(next.Data)
	}
	if d.err != nil {
		return 0, d.err
	}
	return d.chunk.Read(buffer)
}
