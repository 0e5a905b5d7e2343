package agent

import (
	"log/slog"
	"maps"
	"slices"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// Limits on the notifications that are buffered for sessions whose start the agent has not confirmed.
const (
	maxEarlyFrames = 2048
	maxEarlyBytes  = 16 << 20
)

// Receiver handles the agent's messages for one session. Its methods run on
// the connection's reader goroutine, and must not block.
type Receiver interface {
	// HandleNotifications receives consecutive notifications, and must not retain frames.
	HandleNotifications(frames []jsonrpc.Frame)
	// HandleRequest owns frame, and responds with conn.Reply.
	HandleRequest(conn *Conn, frame *jsonrpc.Frame)
	// HandleExit reports that the process behind conn has exited.
	HandleExit(conn *Conn, cause error)
}

// RouterOptions configures a Router.
type RouterOptions struct {
	// ServeRequest handles a request whose session has no Receiver. It must not block.
	ServeRequest func(*Conn, *jsonrpc.Frame)
	// OnOrphan is called for a session id that the agent used in a request
	// during session/new or a restore, and that no Receiver was then bound to.
	OnOrphan func(agentSessionID string)
	Logger   *slog.Logger
}

// Router is the Handler that delivers each message to the Receiver of its session.
type Router struct {
	options RouterOptions

	// batch holds consecutive notifications for one session, so that they are
	// logged in one write. Only the reader goroutine uses it.
	batch []jsonrpc.Frame

	mu        sync.Mutex
	receivers map[string]Receiver // By the agent's session id.
	// startingIDs lists the sessions that the agent is restoring, and "" for each session/new.
	startingIDs    []string
	unconfirmedIDs map[string]struct{} // Unknown ids that AcceptsSession accepted.
	earlyFrames    []*jsonrpc.Frame
	earlyBytes     int
	listener       func(method string, params []byte)
}

// NewRouter returns a Router with no Receiver.
func NewRouter(options RouterOptions) *Router {
	return &Router{options: options, receivers: map[string]Receiver{}, unconfirmedIDs: map[string]struct{}{}}
}

// BeginStart buffers the notifications of unknown sessions until endStart is
// called. agentSessionID is the session that is being restored, or "" for session/new.
func (r *Router) BeginStart(agentSessionID string) (endStart func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.receivers, agentSessionID)
	r.startingIDs = append(r.startingIDs, agentSessionID)
	return func() {
		for _, orphanID := range r.endStart(agentSessionID) {
			r.options.OnOrphan(orphanID)
		}
	}
}

func (r *Router) endStart(agentSessionID string) (orphanIDs []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	index := slices.Index(r.startingIDs, agentSessionID)
	if r.startingIDs = slices.Delete(r.startingIDs, index, index+1); len(r.startingIDs) > 0 {
		return nil
	}
	orphanIDs = slices.Collect(maps.Keys(r.unconfirmedIDs))
	clear(r.unconfirmedIDs)
	r.earlyFrames, r.earlyBytes = nil, 0
	return orphanIDs
}

// Bind routes a session's messages to receiver, and returns the notifications that were buffered for the session.
func (r *Router) Bind(agentSessionID string, receiver Receiver) (earlyFrames []jsonrpc.Frame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.receivers[agentSessionID] = receiver
	delete(r.unconfirmedIDs, agentSessionID)
	r.earlyFrames = slices.DeleteFunc(r.earlyFrames, func(frame *jsonrpc.Frame) bool {
		if frame.SessionID != agentSessionID {
			return false
		}
		earlyFrames, r.earlyBytes = append(earlyFrames, *frame), r.earlyBytes-len(frame.Params)
		return true
	})
	return earlyFrames
}

// Unbind stops routing a session's messages to receiver.
func (r *Router) Unbind(agentSessionID string, receiver Receiver) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.receivers[agentSessionID] == receiver {
		delete(r.receivers, agentSessionID)
	}
}

// IsInUse reports whether a session is bound or is being restored.
func (r *Router) IsInUse(agentSessionID string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.receivers[agentSessionID] != nil || slices.Contains(r.startingIDs, agentSessionID)
}

// AcceptsSession reports whether the agent may allocate resources for a session. An unknown id
// is accepted while any session is starting, and passed to OnOrphan if it is never bound.
func (r *Router) AcceptsSession(agentSessionID string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.receivers[agentSessionID] != nil {
		return true
	}
	if len(r.startingIDs) == 0 {
		return false
	}
	r.unconfirmedIDs[agentSessionID] = struct{}{}
	return true
}

// SetListener sets the function that receives the notifications that concern
// no session. listener must neither block nor retain params.
func (r *Router) SetListener(listener func(method string, params []byte)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listener = listener
}

// findReceiver returns a session's Receiver. If there is none while sessions are starting, it buffers frames.
func (r *Router) findReceiver(agentSessionID string, frames []jsonrpc.Frame) Receiver {
	r.mu.Lock()
	defer r.mu.Unlock()
	if receiver := r.receivers[agentSessionID]; receiver != nil || len(r.startingIDs) == 0 {
		return receiver
	}
	// During session/load the agent replays a history that the event log already contains.
	isReplay := slices.Contains(r.startingIDs, agentSessionID)
	for i := range frames {
		frame := &frames[i]
		if isReplay && frame.UpdateKind != wire.UpdateCommands {
			continue
		}
		if len(r.earlyFrames) >= maxEarlyFrames || r.earlyBytes+len(frame.Params) > maxEarlyBytes {
			r.options.Logger.Warn("Dropped notifications that arrived before their session had started", "agentSession", agentSessionID)
			break
		}
		r.earlyFrames, r.earlyBytes = append(r.earlyFrames, frame.Clone()), r.earlyBytes+len(frame.Params)
	}
	return nil
}

// HandleNotification implements Handler.
func (r *Router) HandleNotification(conn *Conn, frame *jsonrpc.Frame) {
	if frame.SessionID == "" {
		r.notifyListener(conn, frame)
		return
	}
	if len(r.batch) > 0 && r.batch[0].SessionID != frame.SessionID {
		r.Flush()
	}
	r.batch = append(r.batch, *frame)
}

func (r *Router) notifyListener(conn *Conn, frame *jsonrpc.Frame) {
	r.mu.Lock()
	listener := r.listener
	r.mu.Unlock()
	// $/cancel_request is dropped because clients do not know the agent's request ids.
	if listener != nil && !conn.Adapter.IsPrivateMethod(frame.Method) && frame.Method != wire.MethodUpdate && frame.Method != wire.MethodCancelRequest {
		listener(frame.Method, frame.Params)
	}
}

// Flush implements Handler.
func (r *Router) Flush() {
	if len(r.batch) == 0 {
		return
	}
	if receiver := r.findReceiver(r.batch[0].SessionID, r.batch); receiver != nil {
		receiver.HandleNotifications(r.batch)
	}
	clear(r.batch)
	r.batch = r.batch[:0]
}

// HandleRequest implements Handler.
func (r *Router) HandleRequest(conn *Conn, frame *jsonrpc.Frame) {
	if receiver := r.findReceiver(frame.SessionID, nil); receiver != nil {
		receiver.HandleRequest(conn, frame)
	} else {
		r.options.ServeRequest(conn, frame)
	}
}

// HandleExit implements Handler.
func (r *Router) HandleExit(conn *Conn, cause error) {
	r.mu.Lock()
	receivers := slices.Collect(maps.Values(r.receivers))
	clear(r.receivers)
	r.mu.Unlock()
	for _, receiver := range receivers {
		receiver.HandleExit(conn, cause)
	}
}
