// Package push commits a workspace's work and pushes it to a branch of origin.
//
// The commit holds what `kubectl qwen diff` shows, and is made on HEAD before the
// push. So a retry after any failure sends the same commit, and the next push is a
// fast-forward. Only a push that was certainly rejected removes the commit again.
//
// Git runs with the agent's environment and holds no credential. The credential
// proxy decides which branches it may push.
package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/checkout"
	"qwenworkspace.dev/qwen-workspaces/internal/commandenv"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

const (
	defaultMessage  = "Commit the changes of the workspace"
	maxMessageBytes = 64 << 10
	pushTimeout     = 30 * time.Minute
)

var errPushTimeout = fmt.Errorf("it exceeded %s", pushTimeout)

// Config configures a Pusher.
type Config struct {
	// Dir is the top directory of the checkout, and Env the agent's environment.
	Dir string
	Env []string
	// ClonedRef is the branch, tag or commit that was cloned, or "" for the default branch.
	ClonedRef     string
	DefaultBranch string
	// StartJob calls run in a new goroutine, with a context that ends at shutdown, unless the daemon is stopping.
	StartJob func(run func(context.Context)) error
	// WaitUntilReady blocks until the setup commands have finished and git can reach origin.
	WaitUntilReady func(context.Context) error
	// RunExclusive calls record while no undo or sync is changing the files.
	RunExclusive func(ctx context.Context, record func() error) error
	// Publish logs a workspace event.
	Publish func(wire.Event)
}

// Pusher implements the push operations.
type Pusher struct {
	config Config
	// mu admits one push at a time.
	mu sync.Mutex
}

// NewPusher returns a Pusher. It does no I/O.
func NewPusher(config Config) *Pusher { return &Pusher{config: config} }

// Push commits and pushes the work. It ignores the end of ctx, so that the audit line has the real outcome.
func (p *Pusher) Push(ctx context.Context, params *wire.PushParams) (*wire.PushResult, error) {
	branch := remoteBranch{name: cmp.Or(params.Branch, p.config.DefaultBranch), repo: gitrepo.Repository{Dir: p.config.Dir}, env: p.config.Env}
	if err := validateBranch(branch.name); err != nil {
		return nil, err
	}
	if len(params.Message) > maxMessageBytes || strings.Contains(params.Message, "\x00") {
		return nil, wire.Errorf(wire.CodeInvalidParams, "message must have at most %d bytes and no NUL character", maxMessageBytes)
	}
	message := cmp.Or(strings.TrimSpace(strings.ReplaceAll(params.Message, "\r\n", "\n")), defaultMessage) + "\n"
	author := wire.CallerFrom(ctx).Actor

	var result *wire.PushResult
	finished := make(chan error, 1)
	if err := p.config.StartJob(func(ctx context.Context) {
		p.mu.Lock()
		defer p.mu.Unlock()
		ctx, cancel := context.WithTimeoutCause(ctx, pushTimeout, errPushTimeout)
		defer cancel()
		var err error
		if result, err = p.commitAndPush(ctx, branch, params.ExpectedTree, message, author); err == nil && result.Outcome == wire.PushUpdated {
			p.config.Publish(wire.NewEvent(wire.EventPushed, wire.Pushed{Branch: result.Branch, Commit: result.Commit, Actor: author}))
		}
		finished <- classifyError(ctx, err)
	}); err != nil {
		return nil, err
	}
	err := <-finished
	return result, err
}

// classifyError gives a code to an error that occurred before git contacted the server.
func classifyError(ctx context.Context, err error) error {
	switch _, hasCode := errors.AsType[*wire.Error](err); {
	case err == nil || hasCode:
		return err
	case ctx.Err() != nil:
		return wire.Errorf(wire.CodePushFailed, "the push was interrupted: %v", context.Cause(ctx))
	}
	return wire.Errorf(wire.CodePushRejected, "nothing was pushed: %s", strings.ToValidUTF8(err.Error(), "\uFFFD"))
}

func (p *Pusher) commitAndPush(ctx context.Context, branch remoteBranch, expectedTree, message string, author wire.Actor) (*wire.PushResult, error) {
	if err := p.checkPushable(ctx, branch.repo); err != nil {
		return nil, err
	}
	scratch, err := gitrepo.NewScratch()
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	var work *workingCopy
	if err := p.config.RunExclusive(ctx, func() (err error) {
		work, err = recordWorkingCopy(ctx, scratch, branch.repo)
		return err
	}); err != nil {
		return nil, err
	}
	if expectedTree != "" && work.workTree.Tree != expectedTree {
		return nil, wire.Errorf(wire.CodeCheckoutChanged, "nothing was pushed: the checkout has tree %s, and expectedTree is %.64q", work.workTree.Tree, expectedTree)
	}
	base := p.findBase(ctx, work)
	excluded, err := work.listExcludedWork(ctx, scratch, base)
	if err != nil {
		return nil, err
	}
	result := &wire.PushResult{Outcome: wire.PushNoChanges, Branch: branch.name}
	for _, reason := range excluded {
		result.Warnings = append(result.Warnings, "not pushed: "+strings.ToValidUTF8(reason, "\uFFFD"))
	}

	isLFSInstalled := checkout.IsLFSInstalled(commandenv.Get(p.config.Env, "PATH"))
	commit, revertCommit := work.head, func(context.Context) error { return nil }
	if work.hasUncommittedChanges() {
		if err := work.storeLFSObjects(ctx, isLFSInstalled); err != nil {
			return nil, err
		}
		if commit, revertCommit, err = work.commitWorkTree(ctx, message, author); err != nil {
			return nil, err
		}
	} else if commit == base && !branch.wasAdvancedTo(ctx, commit) { // A push to the cloned branch moves base.
		return result, nil
	}

	var output string
	if isLFSInstalled && (len(work.workTree.LFSFiles) > 0 || checkout.UsesLFS(p.config.Dir)) {
		err = branch.uploadLFSObjects(ctx, commit)
	}
	if err == nil {
		output, err = branch.pushCommit(ctx, commit)
	}
	if err != nil {
		if !wire.HasCode(err, wire.CodePushFailed) {
			_ = revertCommit(ctx) // If the agent has moved HEAD in the meantime, the commit stays.
		}
		return nil, err
	}
	result.Outcome, result.Commit, result.PullRequestURL = parseOutcome(output), commit, branch.resolvePullRequestURL(ctx, output)
	return result, nil
}

func (p *Pusher) checkPushable(ctx context.Context, repo gitrepo.Repository) error {
	if err := p.config.WaitUntilReady(ctx); err != nil {
		return err
	}
	if err := requireRepository(repo.Dir); err != nil {
		return err
	}
	if _, err := repo.Run(ctx, "remote", "get-url", "origin"); err != nil {
		return err
	}
	return checkCommittable(ctx, repo)
}

// findBase returns the commit at which the work diverges from what was cloned, or "".
func (p *Pusher) findBase(ctx context.Context, work *workingCopy) string {
	if work.head == "" {
		return ""
	}
	return snapshot.FindForkPoint(ctx, work.repo, p.config.ClonedRef)
}

// ComputeTree returns the id of the tree that Push would commit. It writes nothing to the checkout.
func (p *Pusher) ComputeTree(ctx context.Context) (string, error) {
	if err := requireRepository(p.config.Dir); err != nil {
		return "", err
	}
	scratch, err := gitrepo.NewScratch()
	if err != nil {
		return "", err
	}
	defer scratch.Close()
	work, err := inspectWorkingCopy(ctx, scratch, gitrepo.Repository{Dir: p.config.Dir})
	if err != nil {
		return "", err
	}
	return work.workTree.Tree, nil
}

// GetStatus reports whether the checkout has work that origin lacks. It does not contact the server.
func (p *Pusher) GetStatus(ctx context.Context, _ *wire.None) (*wire.PushStatus, error) {
	if err := requireRepository(p.config.Dir); err != nil {
		return &wire.PushStatus{HasUnpushedWork: true, Reason: err.Error()}, nil //nolint:nilerr // No file of such a directory has been pushed.
	}
	scratch, err := gitrepo.NewScratch()
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	work, err := inspectWorkingCopy(ctx, scratch, gitrepo.Repository{Dir: p.config.Dir})
	if err != nil {
		return nil, err
	}
	base := p.findBase(ctx, work)
	reasons, err := work.listUnpushedWork(ctx, scratch, base)
	if len(reasons) == 0 && err == nil {
		reasons, err = work.listLinkedWorktreeWork(ctx, scratch, base)
	}
	if len(reasons) == 0 || err != nil {
		return new(wire.PushStatus), err
	}
	return &wire.PushStatus{HasUnpushedWork: true, Reason: strings.ToValidUTF8(reasons[0], "\uFFFD")}, nil
}
