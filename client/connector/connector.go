// Package connector is an ACP agent on standard input and output that proxies a
// workspace, for editors that can only start a command.
//
// It relays ACP to the daemon and hides disconnects from the editor. It stores
// each session's cursor and each pending request. After a disconnect it
// reconnects, resumes the sessions from their cursors, and resends the requests,
// prompts with their idempotency keys. The editor therefore sees no gap or
// duplicate, and one response to each request.
//
// A connector with no pending request neither wakes its workspace nor keeps it awake.
package connector

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

// Options configure a connector.
type Options struct {
	// Resolver is required.
	Resolver client.Resolver
	// LocalFiles lets the agent send fs/* and terminal/* requests to the editor,
	// for paths in the editor's working directory.
	LocalFiles bool
	// Sync merges the saved edits of each session's git checkout into the workspace before
	// each prompt, and the workspace's changes into the checkout after each turn.
	Sync bool
	// OutageLimit is how long the editor's requests wait for an unreachable
	// workspace. The default is 2 minutes. The next request starts a new attempt.
	OutageLimit time.Duration
	// Logger may be nil. It must not write to the editor's stream.
	Logger *slog.Logger
	// Explain, if set, converts a connection error to a message for the editor's user.
	Explain func(error) error
}

// drainTimeout bounds the wait for the editor's last requests after the end of its input.
const drainTimeout = 2 * time.Second

// Run serves an editor until in reaches EOF or ctx is done. Running turns
// continue after it returns. If the first connection fails, the error is both the
// response to the editor's initialize and the result of Run.
func Run(ctx context.Context, in io.Reader, out io.Writer, options Options) error {
	if options.Resolver == nil {
		return errors.New("connector.Options.Resolver is nil")
	}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	ctx, stop := context.WithCancelCause(ctx)
	policy := reconnect.Policy{OutageLimit: options.OutageLimit, Dialer: reconnect.NewDialer(options.Resolver), Logger: options.Logger}
	reconnector := newReconnector(policy)
	relay := newRelay(ctx, out, options, policy, reconnector, stop)

	// The input is read continuously, because an editor may not read while its write blocks.
	lines := transport.NewQueue[editorLine]()
	go func() { lines.CloseWithError(readEditorLines(in, lines.Push)) }()

	var background sync.WaitGroup
	background.Go(func() { reconnector.serveRequests(ctx, relay) })
	err := lines.Consume(ctx, relay.handleEditorLine)
	if errors.Is(err, io.EOF) {
		select {
		case <-relay.startDrain():
		case <-time.After(drainTimeout):
		case <-ctx.Done():
		}
		err = context.Cause(ctx)
	}
	stop(nil)
	background.Wait()
	relay.sync.waitForWorkers()
	return err
}
