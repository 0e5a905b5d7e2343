package syncclient

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync/exclusion"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

const (
	stateVersion = 1
	// retentionPeriod is how long the state of a workspace is kept after its last sync.
	retentionPeriod = 30 * 24 * time.Hour
)

// state is what a checkout stores about one workspace.
type state struct {
	CheckoutID           string `json:"checkoutId"`
	NormalizeLineEndings bool   `json:"normalizeLineEndings"`
	// Head is that of the last sync.
	Head head `json:"head"`
	// Submodules are synced. UnusableSubmodules were missing or outdated on a side at the first sync.
	Submodules         []string `json:"submodules"`
	UnusableSubmodules []string `json:"unusableSubmodules"`

	Local  sideState `json:"local"`
	Remote sideState `json:"remote"`

	// Incoming is set while the changes of a pull are merged, and Outgoing until a push has its response.
	Incoming []gitrepo.Change `json:"incoming,omitzero"`
	Outgoing *outgoingPush    `json:"outgoing,omitzero"`
	// CompactedBytes is the store's size after its last compaction.
	CompactedBytes int64 `json:"compactedBytes"`
}

// sideState describes one side at its last snapshot. Its cursor has no tree before the first sync.
type sideState struct {
	Cursor       filesync.Cursor               `json:"cursor"`
	UnsharedDirs []string                      `json:"unsharedDirs"`
	Skipped      map[string]snapshot.FileStamp `json:"skipped"`
}

type outgoingPush struct {
	TransferID string           `json:"transferId"`
	Changes    []gitrepo.Change `json:"changes"`
}

// isUnshared reports whether filePath is in a repository that is not synced.
func (s *state) isUnshared(filePath string) bool {
	return slices.ContainsFunc([][]string{s.UnusableSubmodules, s.Local.UnsharedDirs, s.Remote.UnsharedDirs}, func(dirs []string) bool {
		return filesync.IsInDirs(filePath, dirs)
	})
}

// advanceBase records that receiver has merged changes of sender.
func advanceBase(sender, receiver *sideState, changes []gitrepo.Change) {
	sender.Cursor = sender.Cursor.DropChanges(filesync.NewSet(filesync.ListPaths(changes)))
	receiver.Cursor = receiver.Cursor.SetBase(changes)
}

// pairing is the state of a checkout and a workspace, with the store of their blobs.
type pairing struct {
	state
	checkout exclusion.Checkout
	info     wire.SyncInfo
	call     CallFunc
	report   *reporter

	dir   string
	store *snapshot.Store
	// ownerID is in the directory's owner file until another client opens the directory.
	ownerID string
}

func (c *Client) readInfo(ctx context.Context) error {
	info := new(wire.SyncInfo)
	if err := c.call(ctx, wire.GetSyncInfo.Operation, wire.None{}, info); wire.HasCode(err, wire.CodeMethodNotFound) {
		return fmt.Errorf("the workspace's daemon does not support sync: upgrade the operator (%w)", err)
	} else if err != nil {
		return err
	}
	if !filesync.IsValidID(info.WorkspaceID) || !filesync.IsObjectID(info.BaseCommit) {
		return fmt.Errorf("the workspace's id %.80q or base commit %.80q is malformed", info.WorkspaceID, info.BaseCommit)
	}
	c.info = info
	return nil
}

func (c *Client) openPairing(ctx context.Context, reset bool) (*pairing, error) {
	workspacesDir := filepath.Join(c.checkout.GitDir, filesync.StateDirName, "workspaces")
	p := &pairing{checkout: c.checkout, info: *c.info, call: c.call, report: c.report, dir: filepath.Join(workspacesDir, c.info.WorkspaceID), ownerID: rand.Text()}
	if !reset {
		if err := p.getStateFile().Load(&p.state); err != nil {
			return nil, fmt.Errorf("%w; send /sync reset to start again", err)
		}
	}
	if p.CheckoutID == "" {
		if err := checkBaseCommit(ctx, c.checkout.Dir, c.info.BaseCommit); err != nil {
			return nil, err
		}
		removeUnusedStates(workspacesDir)
		// The state is removed first, because it refers to the store.
		for _, obsolete := range []string{p.getStateFile().Path, p.dir} {
			if err := os.RemoveAll(obsolete); err != nil {
				return nil, err
			}
		}
		p.state = state{CheckoutID: rand.Text(), NormalizeLineEndings: checksOutCRLF(ctx, filesync.OpenSource(c.checkout.Dir))}
	}
	var err error
	p.store, err = snapshot.OpenStore(ctx, snapshot.StoreOptions{Dir: filepath.Join(p.dir, "store"), WorkTree: c.checkout.Dir, NormalizeLineEndings: p.NormalizeLineEndings})
	if err != nil {
		return nil, err
	}
	return p, os.WriteFile(p.getOwnerPath(), []byte(p.ownerID), 0o600)
}

// checksOutCRLF reports whether text files have other line endings in repo than on Linux.
func checksOutCRLF(ctx context.Context, repo gitrepo.Repository) bool {
	if repo.ReadBoolSetting(ctx, "core.autocrlf", false) {
		return true
	}
	if endOfLine, _ := repo.Run(ctx, "config", "core.eol"); endOfLine != "crlf" && (endOfLine == "lf" || runtime.GOOS != "windows") {
		return false
	}
	// core.eol applies only to files with the attribute text.
	_, err := repo.Run(ctx, "grep", "--quiet", "--extended-regexp", "[[:blank:]]text", "--", ":(glob)**/.gitattributes")
	return err == nil
}

func removeUnusedStates(workspacesDir string) {
	entries, _ := os.ReadDir(workspacesDir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > retentionPeriod {
			_ = os.RemoveAll(filepath.Join(workspacesDir, entry.Name()))
		}
	}
}

func (p *pairing) getOwnerPath() string { return filepath.Join(p.dir, "owner") }

func (p *pairing) getStateFile() filesync.StateFile {
	return filesync.StateFile{Path: filepath.Join(p.dir, "state.json"), Version: stateVersion}
}

// isCurrent is false if another client may have changed the state or the store.
func (p *pairing) isCurrent() bool {
	ownerID, _ := os.ReadFile(p.getOwnerPath())
	return string(ownerID) == p.ownerID
}

func (p *pairing) saveState() error { return p.getStateFile().Save(p.state) }

// compactStore keeps the blobs that the cursors refer to. It must follow saveState.
func (p *pairing) compactStore(ctx context.Context) error {
	return filesync.CompactStore(ctx, p.store, &p.CompactedBytes, func() error {
		var entries strings.Builder
		for _, id := range filesync.ListBlobs(slices.Concat(p.Local.Cursor.Pending, p.Remote.Cursor.Pending)) {
			fmt.Fprintf(&entries, "100644 blob %s\t%[1]s\n", id)
		}
		blobTree, err := p.store.Repository().RunWithInput(ctx, entries.String(), "mktree")
		if err != nil {
			return err
		}
		return p.store.Pin(ctx, "sync", p.Local.Cursor.Tree, blobTree)
	})
}
