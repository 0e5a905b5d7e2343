// Package syncserver is the workspace's end of `kubectl qwen connect --sync`.
// Package filesync describes the protocol.
//
// The local end keeps the cursors. For each checkout, the server stores only its
// last transfer, and pins the trees that its next pull may start from.
package syncserver

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/semaphore"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/checkpoint"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// Config holds the dependencies of a Server.
type Config struct {
	// Dir is the server's directory. WorkTree, ExcludedDirs and ClonedRef are those of Checkpoints.
	Dir, WorkTree string
	ExcludedDirs  []string
	ClonedRef     string
	Checkpoints   *checkpoint.Manager
	// WaitForSetup returns when the setup commands, which may write files, have ended.
	WaitForSetup func(context.Context) error
}

// Server serves the sync operations. Its methods may be called concurrently.
type Server struct {
	config Config
	// idMu guards workspaceID, which is empty until it is read.
	idMu        sync.Mutex
	workspaceID string

	// transferLock guards the transfers' files and the following fields. It is acquired before the lock of Checkpoints.
	transferLock *semaphore.Weighted
	// lastPushTime is when a push last changed files.
	lastPushTime time.Time
	// normalizingStore records the files for checkouts with CRLF. It is nil until one syncs.
	normalizingStore *snapshot.Store
	compactedBytes   int64
}

// New returns a Server. It does no I/O.
func New(config Config) *Server {
	return &Server{config: config, transferLock: semaphore.NewWeighted(1)}
}

// GetInfo implements wire.GetSyncInfo.
func (s *Server) GetInfo(ctx context.Context, _ *wire.None) (*wire.SyncInfo, error) {
	if err := s.config.Checkpoints.CheckAvailable(); err != nil {
		return nil, err
	}
	repo := filesync.OpenSource(s.config.WorkTree)
	base := snapshot.FindForkPoint(ctx, repo, s.config.ClonedRef)
	if base == "" {
		var err error
		if base, err = repo.Run(ctx, "rev-parse", "--verify", "HEAD"); err != nil {
			return nil, wire.Errorf(wire.CodeCheckpointsUnavailable, "the workspace has no commit to sync from: %v", err)
		}
	}
	workspaceID, err := s.getWorkspaceID()
	return &wire.SyncInfo{WorkspaceID: workspaceID, BaseCommit: base}, err
}

func (s *Server) getWorkspaceID() (string, error) {
	s.idMu.Lock()
	defer s.idMu.Unlock()
	if s.workspaceID != "" {
		return s.workspaceID, nil
	}
	idPath := filepath.Join(s.config.Dir, "id")
	id, err := os.ReadFile(idPath)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !filesync.IsValidID(string(id)) {
		id = []byte(rand.Text())
		err = errors.Join(os.MkdirAll(s.config.Dir, 0o700), renameio.WriteFile(idPath, id, 0o600))
	}
	if err == nil {
		s.workspaceID = string(id)
	}
	return s.workspaceID, err
}

// PullChanges implements wire.PullSyncChanges.
func (s *Server) PullChanges(ctx context.Context, chunk *wire.SyncChunk) (*wire.SyncResponse, error) {
	return s.runTransfer(ctx, chunk, (*exchange).servePull)
}

// PushChanges implements wire.PushSyncChanges.
func (s *Server) PushChanges(ctx context.Context, chunk *wire.SyncChunk) (*wire.SyncResponse, error) {
	return s.runTransfer(ctx, chunk, (*exchange).servePush)
}

// UploadChunk implements wire.UploadSyncChunk.
func (s *Server) UploadChunk(ctx context.Context, chunk *wire.SyncChunk) (*wire.None, error) {
	return &wire.None{}, s.runWithTransfer(ctx, chunk.SyncPosition, func(t transfer) error { return t.writeRequest(chunk) })
}

// DownloadChunk implements wire.DownloadSyncChunk.
func (s *Server) DownloadChunk(ctx context.Context, position *wire.SyncPosition) (response *wire.SyncResponse, err error) {
	err = s.runWithTransfer(ctx, *position, func(t transfer) (err error) {
		response, err = t.readResponse(position.Offset)
		return err
	})
	return response, err
}

func (s *Server) runWithTransfer(ctx context.Context, position wire.SyncPosition, use func(transfer) error) error {
	if !filesync.IsValidID(position.CheckoutID) || !filesync.IsValidID(position.TransferID) {
		return wire.Errorf(wire.CodeInvalidParams, "checkoutId and transferId must have 26 to 64 characters of the base32 alphabet")
	}
	if position.Offset < 0 || position.Offset > filesync.MaxPayloadBytes {
		return wire.Errorf(wire.CodeInvalidParams, "offset %d is not between 0 and %d", position.Offset, int64(filesync.MaxPayloadBytes))
	}
	if workspaceID, err := s.getWorkspaceID(); err != nil {
		return err
	} else if workspaceID != position.WorkspaceID {
		return wire.Errorf(wire.CodeSyncResetRequired, "%.64q is not the id of this workspace", position.WorkspaceID)
	}
	if err := s.transferLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.transferLock.Release(1)
	return use(transfer{checkoutDir: filepath.Join(s.getCheckoutsDir(), position.CheckoutID), id: position.TransferID})
}

func (s *Server) getCheckoutsDir() string { return filepath.Join(s.config.Dir, "checkouts") }

// runTransfer serves the request that ends with chunk, unless it has a response already.
func (s *Server) runTransfer(ctx context.Context, chunk *wire.SyncChunk, serve func(*exchange, context.Context) error) (response *wire.SyncResponse, err error) {
	if err := s.config.WaitForSetup(ctx); err != nil {
		return nil, err
	}
	err = s.runWithTransfer(ctx, chunk.SyncPosition, func(t transfer) error {
		if !t.hasResponse() {
			err := t.readRequest(chunk, func(request io.Reader) error {
				return s.config.Checkpoints.RunExclusive(ctx, func(tree *checkpoint.WorkTree) error {
					e := &exchange{server: s, transfer: t, tree: tree}
					if err := e.decodeRequest(ctx, request); err != nil {
						return err
					}
					return serve(e, ctx)
				})
			})
			if errors.Is(err, filesync.ErrMalformedPayload) {
				return wire.Errorf(wire.CodeInvalidParams, "%v", err)
			} else if err != nil {
				return err
			}
		}
		response, err = t.readResponse(0)
		return err
	})
	return response, err
}
