// Package syncclient is the local end of a sync. Package filesync describes the protocol.
//
// The state is saved before each step that changes a side's files, and the next
// operation finishes a step that was interrupted. Whatever the workspace sends is untrusted.
package syncclient

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync/exclusion"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
)

// CallFunc calls an operation of the daemon, and decodes its result into result.
type CallFunc func(ctx context.Context, op *wire.Operation, params, result any) error

// Side is one end of a sync.
type Side string

// The sides.
const (
	Local     Side = "local"
	Workspace Side = "workspace"
)

// Client syncs one checkout with one workspace. Only one goroutine may use it at a time.
type Client struct {
	checkout exclusion.Checkout
	call     CallFunc
	// info is nil until it has been read from the daemon.
	info *wire.SyncInfo
	// pairing is nil before the first operation and after an error.
	pairing *pairing
	report  *reporter
}

// Open returns the client for the checkout that contains dir.
func Open(ctx context.Context, dir string, call CallFunc) (*Client, error) {
	repo, err := gitrepo.Open(ctx, dir)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("git is not on the editor's PATH")
	} else if err != nil {
		return nil, fmt.Errorf("%s is not in a git checkout: %w", dir, err)
	}
	checkout, err := exclusion.OpenCheckout(ctx, repo)
	return &Client{checkout: checkout, call: call, report: newReporter()}, err
}

// PushChanges merges the local changes into the workspace.
func (c *Client) PushChanges(ctx context.Context) (Report, error) {
	return c.runOperation(ctx, false, func(p *pairing) error {
		// The local change may have resolved a conflict.
		if err := p.pushChanges(ctx); err != nil || len(c.report.incomingConflicts) == 0 {
			return err
		}
		return p.pullChanges(ctx, false)
	})
}

// PullChanges merges the workspace's changes into the checkout. With afterTurn, they may be those at the end of the last turn or undo.
func (c *Client) PullChanges(ctx context.Context, afterTurn bool) (Report, error) {
	return c.runOperation(ctx, false, func(p *pairing) error {
		if err := p.pullChanges(ctx, afterTurn); err != nil || len(c.report.outgoingConflicts)+len(c.report.deferredPaths) == 0 {
			return err
		}
		return p.pushChanges(ctx)
	})
}

// Sync merges in both directions.
func (c *Client) Sync(ctx context.Context) (Report, error) {
	return c.runOperation(ctx, false, func(p *pairing) error { return p.syncBothWays(ctx) })
}

// ResetState is Sync from the workspace's base commit, as in the first sync, on the current branch.
func (c *Client) ResetState(ctx context.Context) (Report, error) {
	return c.runOperation(ctx, true, func(p *pairing) error { return p.syncBothWays(ctx) })
}

// AcceptRules is Sync after the ignore rules and attributes that the workspace has changed take effect.
func (c *Client) AcceptRules(ctx context.Context) (Report, error) {
	return c.runOperation(ctx, false, func(p *pairing) error {
		if err := c.checkout.DiscardSavedRules(); err != nil {
			return err
		}
		return p.syncBothWays(ctx)
	})
}

// ResolveConflicts gives both sides the version that kept has of the conflict in filePath or, if that is empty, of all conflicts.
func (c *Client) ResolveConflicts(ctx context.Context, kept Side, filePath string) (Report, error) {
	return c.runOperation(ctx, false, func(p *pairing) error {
		// Without a path, only the conflicts that the user has seen are overwritten.
		selected := c.report.listConflictPaths()
		if filePath != "" {
			selected = []string{filePath}
		}
		if err := p.syncBothWays(ctx); err != nil {
			return err
		}
		paths := c.report.selectConflictPaths(selected)
		if len(paths) == 0 && filePath != "" {
			c.report.addNoticef("%s has no conflict.", filePath)
		}
		return p.resolveConflicts(ctx, kept, paths)
	})
}

// runOperation runs operation with the checkout locked. It starts again from the base commit if the workspace has lost its state.
func (c *Client) runOperation(ctx context.Context, reset bool, operation func(*pairing) error) (Report, error) {
	unlock, err := c.checkout.Lock(ctx)
	if err != nil {
		return Report{}, err
	}
	defer unlock()
	if err = c.tryOperation(ctx, reset, operation); wire.HasCode(err, wire.CodeSyncResetRequired) {
		err = c.tryOperation(ctx, true, operation)
	}
	return c.report.takeReport(), err
}

func (c *Client) tryOperation(ctx context.Context, reset bool, operation func(*pairing) error) (err error) {
	defer func() {
		if err != nil {
			c.info, c.pairing = nil, nil // The next operation starts from the saved state.
		}
	}()
	warnings, err := merge.RecoverTransaction(c.checkout.Dir)
	if c.report.addWarnings(warnings); err != nil {
		return err
	}
	if c.info == nil || reset {
		if err := c.readInfo(ctx); err != nil {
			return err
		}
	}
	if c.pairing == nil || reset || !c.pairing.isCurrent() {
		if c.pairing, err = c.openPairing(ctx, reset); err != nil {
			return err
		}
	}
	if err := c.pairing.resumeSync(ctx); err != nil {
		return err
	}
	if err := operation(c.pairing); err != nil {
		return err
	}
	return c.pairing.compactStore(ctx)
}
