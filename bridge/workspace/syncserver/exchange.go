package syncserver

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/checkpoint"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
	"qwenworkspace.dev/qwen-workspaces/internal/volume"
)

// maxCheckouts limits the checkouts whose trees stay pinned. An older one may have to start again from the base commit.
const maxCheckouts = 16

// exchange serves one request, with exclusive access to the working tree.
type exchange struct {
	server   *Server
	transfer transfer
	tree     *checkpoint.WorkTree

	request filesync.Payload
	// store is that of the checkpoints, unless the request normalizes line endings.
	store *snapshot.Store
}

func (e *exchange) decodeRequest(ctx context.Context, in io.Reader) error {
	request, storeBlobs, err := filesync.ReadPayload(in)
	if err != nil {
		return err
	}
	e.request = request
	if e.store, err = e.tree.OpenStore(ctx); err == nil && request.NormalizeLineEndings {
		e.store, err = e.server.openNormalizingStore(ctx)
	}
	if err != nil {
		return err
	}
	return storeBlobs(ctx, e.store.Repository())
}

func (s *Server) openNormalizingStore(ctx context.Context) (*snapshot.Store, error) {
	if s.normalizingStore == nil {
		store, err := snapshot.OpenStore(ctx, snapshot.StoreOptions{
			Dir: filepath.Join(s.config.Dir, "store"), WorkTree: s.config.WorkTree, ExcludedDirs: s.config.ExcludedDirs, NormalizeLineEndings: true,
			GetFreeBytes: func() int64 { return volume.GetFreeBytes(s.config.Dir) },
		})
		if err != nil {
			return nil, err
		}
		s.normalizingStore = store
	}
	return s.normalizingStore, filesync.CompactStore(ctx, s.normalizingStore, &s.compactedBytes, func() error { return nil })
}

// recordFiles returns a snapshot that includes every push.
func (e *exchange) recordFiles(ctx context.Context) (*snapshot.Snapshot, error) {
	if e.request.NormalizeLineEndings {
		return e.store.Record(ctx)
	}
	if e.request.AfterTurn {
		if recorded, err := e.tree.RecordAfterLastTurn(ctx); err != nil || recorded.StartedAt.After(e.server.lastPushTime) {
			return recorded, err
		}
	}
	return e.tree.Record(ctx)
}

func (e *exchange) writeResponse(ctx context.Context, response filesync.Payload, isDurable bool) error {
	return e.transfer.writeResponse(isDurable, func(out io.Writer) error {
		return filesync.WritePayload(ctx, e.store.Repository(), response, out)
	})
}

func getPinName(checkoutID string) string { return "sync/" + checkoutID }

// removeOldestCheckouts keeps the maxCheckouts that had a transfer last.
func (e *exchange) removeOldestCheckouts(ctx context.Context) {
	entries, _ := os.ReadDir(e.server.getCheckoutsDir())
	if len(entries) <= maxCheckouts {
		return
	}
	modTimes := map[string]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			modTimes[entry.Name()] = info.ModTime()
		}
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return modTimes[b.Name()].Compare(modTimes[a.Name()]) })
	checkpointStore, _ := e.tree.OpenStore(ctx) // decodeRequest has opened it.
	for _, entry := range entries[maxCheckouts:] {
		for _, store := range []*snapshot.Store{checkpointStore, e.server.normalizingStore} {
			if store != nil {
				_ = store.Unpin(ctx, getPinName(entry.Name()))
			}
		}
		_ = os.RemoveAll(filepath.Join(e.server.getCheckoutsDir(), entry.Name()))
	}
}
