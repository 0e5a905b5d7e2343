package acp

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
)

// MaxStreams limits a connection's open streams, or the subscriptions of a WebSocket.
const MaxStreams = 256

var errStreamLimit = wire.Errorf(wire.CodeSubscriberLimit, "a connection may have at most %d open streams", MaxStreams).With("limit", MaxStreams)

// connection holds the state of one /acp client. It owns no turn. Its own
// fields are constant once it is initialized, and each part has its own lock.
type connection struct {
	options *Options
	id      string
	params  connectionParams
	// owner made the connection. Only the same user with the same role may use it.
	owner wire.Identity
	// dialect is nil until the connection is initialized.
	dialect dialect
	// isSocket is set at creation, and socket after the upgrade.
	isSocket bool
	socket   *stream.Socket
	ctx      context.Context
	cancel   context.CancelCauseFunc

	feeds       *feedSet
	backlog     backlog
	streamCount atomic.Int64
	// requests holds the requests in progress by JSON-RPC id, and subscriptions
	// the envelope subscriptions by subscription id.
	requests, subscriptions cancelSet
	forwardedCalls          forwardedCalls
	followUps               followUps
}

func newConnection(options *Options, id string, owner wire.Identity) *connection {
	c := &connection{options: options, id: id, owner: owner}
	c.ctx, c.cancel = context.WithCancelCause(wire.WithCaller(audit.WithLog(context.Background(), options.Audit), wire.Caller{Identity: owner}))
	c.feeds = newFeedSet(func(sessionID string) *feed { return newFeed(c, sessionID) })
	return c
}

func newHTTPConnection(options *Options, id string, owner wire.Identity, params connectionParams) *connection {
	c := newConnection(options, id, owner)
	c.applyParams(params)
	return c
}

func (c *connection) applyParams(params connectionParams) {
	c.params, c.dialect = params, dialects[params.Dialect]
}

// isOwnedBy reports whether identity made the connection, possibly with an earlier token.
func (c *connection) isOwnedBy(identity wire.Identity) bool {
	return c.owner.Actor == identity.Actor && c.owner.Role == identity.Role
}

// identifyCaller returns the caller that the transport authenticated, with the
// connection's client id unless the transport has one.
func (c *connection) identifyCaller(authenticated wire.Caller) wire.Caller {
	authenticated.ClientID, authenticated.SelfNamed = cmp.Or(authenticated.ClientID, c.params.ClientID), true
	return authenticated
}

// openStream counts a stream against MaxStreams until closeStream is called.
func (c *connection) openStream() (closeStream func(), err error) {
	closeStream = func() { c.streamCount.Add(-1) }
	if c.streamCount.Add(1) > MaxStreams {
		closeStream()
		return nil, errStreamLimit
	}
	return closeStream, nil
}

// sendOnSocket sends frame immediately. It ignores a write error, which the socket's read loop reports.
func (c *connection) sendOnSocket(frame []byte) { _ = c.socket.Send(frame) }

// cancelSet holds the cancel functions of running work by key. The zero value is ready for use.
type cancelSet struct {
	mu    sync.Mutex
	byKey map[string]*context.CancelFunc
}

// startRequest returns a child of parent that cancel(key) ends. The caller must call
// finish when the work is done.
func (s *cancelSet) startRequest(parent context.Context, key string) (ctx context.Context, finish func()) {
	ctx, cancel := context.WithCancel(parent)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey == nil {
		s.byKey = map[string]*context.CancelFunc{}
	}
	s.byKey[key] = &cancel
	return ctx, func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.byKey[key] == &cancel {
			delete(s.byKey, key)
		}
	}
}

// cancelRequest ends the latest work that was started under key, and reports whether there was any.
func (s *cancelSet) cancelRequest(key string) (found bool) {
	s.mu.Lock()
	cancel, found := s.byKey[key]
	s.mu.Unlock()
	if found {
		(*cancel)()
	}
	return found
}
