package chaos

import (
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

// client follows a session from its cursor across reconnects, and records every frame. Like a
// correct API client, it resends a prompt with the same idempotency key only when the reply can no
// longer arrive.
type client struct {
	run     *Run
	session *session
	id      string

	mu           sync.Mutex
	transport    rawclient.Transport
	conn         *rawclient.Conn
	connectionID string // The /acp HTTP connection to reuse.
	abandoning   bool
	stalledUntil time.Time
	lastErr      error

	cursor             wire.Cursor
	observations       []observation
	waiting            map[string]*request // By idempotency key.
	latest             *prompt
	ended              map[string]bool
	answered           map[string]bool // By JSON-RPC id.
	pendingPermissions []string        // Permission requests, oldest first.
	resolved           map[string]bool
}

// observation is a received frame that is an event or a turn's end.
type observation struct {
	id, after  uint64 // after is the client's cursor before the frame.
	kind       wire.EventType
	text       uint32
	promptID   string
	resultCode string
	overREST   bool
}

// request is a prompt whose end the client has not seen.
type request struct {
	*prompt
	sent bool
	// The connection and daemon generation that accepted the first copy, and so must send the reply.
	replyConnection string
	generation      int64
}

func hashContent(f rawclient.Frame) uint32 { return crc32.ChecksumIEEE([]byte(f.Text + f.RequestID)) }

func newClient(r *Run, s *session, id string, start wire.Cursor, transport rawclient.Transport) *client {
	return &client{
		run: r, session: s, id: id, cursor: start, transport: transport,
		waiting: map[string]*request{}, ended: map[string]bool{}, answered: map[string]bool{}, resolved: map[string]bool{},
	}
}

func (c *client) reportError(format string, args ...any) {
	c.run.t.Errorf("seed %d, %s of %s: %s", c.run.Seed, c.id, c.session.id, fmt.Sprintf(format, args...))
}

func (c *client) followSession() {
	var abandoned *rawclient.Conn
	for c.run.ctx.Err() == nil {
		conn, err := c.openConnection()
		if err == nil {
			err = c.readFrames(conn)
		}
		if errors.Is(err, rawclient.ErrMalformed) {
			c.reportError("%v", err)
		}
		c.mu.Lock()
		c.conn, c.lastErr = nil, err
		c.mu.Unlock()
		if err == nil { // The abandoned connection stays open and unread until the next one is abandoned.
			conn, abandoned = abandoned, conn
		}
		if conn != nil {
			conn.Close()
		} else {
			time.Sleep(c.run.Pause)
		}
	}
}

func (c *client) openConnection() (*rawclient.Conn, error) {
	c.mu.Lock()
	transport, opts := c.transport, rawclient.Options{After: new(c.cursor)}
	if transport != rawclient.REST {
		opts.ClientID = c.id
	}
	if transport == rawclient.HTTP {
		opts.ConnectionID = c.connectionID
	}
	c.mu.Unlock()
	conn, err := rawclient.Open(c.run.ctx, c.run.system.Target(), transport, c.session.id, opts)
	if err != nil {
		return nil, err
	}

	c.mu.Lock()
	c.conn, c.connectionID = conn, conn.ConnectionID
	waiting := slices.Collect(maps.Values(c.waiting))
	c.mu.Unlock()
	for _, r := range waiting {
		c.sendPrompt(r)
	}
	return conn, nil
}

// readFrames records frames until conn fails. It returns nil if conn is to be abandoned.
func (c *client) readFrames(conn *rawclient.Conn) error {
	for {
		f, err := conn.Next()
		c.mu.Lock()
		abandoning, stalled := c.abandoning, c.stalledUntil
		if c.abandoning = false; err == nil && !abandoning {
			err = c.recordFrameLocked(conn, f)
		}
		c.mu.Unlock()
		if err != nil || abandoning {
			return err
		}
		time.Sleep(time.Until(stalled))
	}
}

func (c *client) recordFrameLocked(conn *rawclient.Conn, f rawclient.Frame) error {
	if f.ResponseID != "" && f.ID != 0 {
		if c.answered[f.ResponseID] {
			c.reportError("a request was answered twice: %v", f)
		}
		c.answered[f.ResponseID] = true
	}
	if f.ID != 0 || f.Type.EndsTurn() {
		c.observations = append(c.observations, observation{f.ID, c.cursor.LastEventID, f.Type, hashContent(f), f.PromptID, f.ResultCode, conn.Transport == rawclient.REST})
		c.cursor.LastEventID = max(c.cursor.LastEventID, f.ID)
	}

	switch f.Type {
	case wire.EventResyncRequired:
		c.reportError("received a resync: %v", f)
	case wire.EventPermissionRequest:
		if c.resolved[f.RequestID] {
			c.reportError("received a permission request after its resolution: %v", f)
		} else if !slices.Contains(c.pendingPermissions, f.RequestID) {
			c.pendingPermissions = append(c.pendingPermissions, f.RequestID)
		}
	case wire.EventPermissionResolved:
		c.resolved[f.RequestID] = true
		c.pendingPermissions = slices.DeleteFunc(c.pendingPermissions, func(id string) bool { return id == f.RequestID })
	case wire.EventTurnComplete, wire.EventTurnError:
		if r := c.waiting[f.PromptID]; r != nil && c.expectsReplyLocked(r, conn) && f.ResponseID == "" {
			c.reportError("the turn's end did not come as the prompt's reply: %v", f)
		}
		c.ended[f.PromptID] = true
		delete(c.waiting, f.PromptID)
	case rawclient.Response:
		if f.Err != nil && !c.handleRejectionLocked(f.PromptID, f.Err) {
			return f.Err
		}
	}
	return nil
}

// handleRejectionLocked stops waiting for the prompt name if err indicates that the queue is full, and
// reports whether it does.
func (c *client) handleRejectionLocked(name string, err error) bool {
	full := wire.HasCode(err, wire.CodePromptQueueFull)
	if r := c.waiting[name]; r != nil && full {
		r.rejected.Store(true)
		delete(c.waiting, name)
	} else if r != nil {
		r.replyConnection = ""
	}
	return full
}

func getConnectionKey(conn *rawclient.Conn) string {
	if conn.Transport == rawclient.WebSocket {
		return fmt.Sprintf("socket %d", conn.SerialNumber)
	}
	return conn.ConnectionID
}

func (c *client) expectsReplyLocked(r *request, conn *rawclient.Conn) bool {
	return r.replyConnection != "" && r.replyConnection == getConnectionKey(conn) && r.generation == c.run.generation.Load() && r.generation%2 == 0
}

func (c *client) submitPrompt(p *prompt) {
	r := &request{prompt: p}
	c.mu.Lock()
	c.waiting[p.name], c.latest = r, p
	c.mu.Unlock()
	c.sendPrompt(r)
}

func (c *client) sendPrompt(r *request) {
	c.runOnConnection(func(conn *rawclient.Conn) error {
		c.mu.Lock()
		first, expectsReply, generation := !r.sent, c.expectsReplyLocked(r, conn), c.run.generation.Load()
		r.sent = true
		c.mu.Unlock()
		if expectsReply {
			return nil
		}
		err := conn.Prompt(r.name, r.text)
		c.mu.Lock()
		defer c.mu.Unlock()
		if err == nil && first {
			r.replyConnection, r.generation = getConnectionKey(conn), generation
		}
		if err != nil && c.handleRejectionLocked(r.name, err) {
			return nil
		}
		return err
	})
}

// resendLatestPrompt resends the latest prompt, as a client does that cannot determine whether the
// prompt arrived.
func (c *client) resendLatestPrompt() {
	c.mu.Lock()
	p := c.latest
	known := p != nil && (c.ended[p.name] || c.waiting[p.name] != nil)
	c.mu.Unlock()
	if known {
		c.runOnConnection(func(conn *rawclient.Conn) error { return conn.Prompt(p.name, p.text) })
	}
}

// runOnConnection calls action if the client is connected, and closes the connection if action fails.
func (c *client) runOnConnection(action func(*rawclient.Conn) error) {
	c.mu.Lock()
	conn := c.conn
	c.mu.Unlock()
	if conn != nil && action(conn) != nil {
		conn.Close()
	}
}

func (c *client) sendVote(option string) {
	c.mu.Lock()
	pendingIDs := slices.Clone(c.pendingPermissions)
	c.mu.Unlock()
	if len(pendingIDs) > 0 {
		c.runOnConnection(func(conn *rawclient.Conn) error {
			_ = conn.Vote(pendingIDs[0], option) // The vote may be late or name an unknown option.
			return nil
		})
	}
}

// dropConnection closes the connection, discarding unread frames. If next is set, the client reconnects
// with a new connection on that transport.
func (c *client) dropConnection(next rawclient.Transport) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if next != "" {
		c.transport, c.connectionID = next, ""
	}
	if c.conn != nil {
		c.conn.Close()
	}
}

// abandonConnection makes the client stop reading its connection at the next frame, without closing it.
func (c *client) abandonConnection() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.abandoning = true
}

func (c *client) stallReading(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalledUntil = time.Now().Add(d)
}

func (c *client) hasNoPendingPrompts() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.waiting) == 0
}

func (c *client) hasReceivedEnd(p *prompt) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ended[p.name]
}

func (c *client) hasReceivedSuccess(p *prompt) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return p != nil && slices.ContainsFunc(c.observations, func(o observation) bool {
		return o.promptID == p.name && o.resultCode == wire.StopEndTurn
	})
}

func (c *client) describeState() string {
	return fmt.Sprintf("%s on %s at %d waits for %v, with the pending permissions %v; last error: %v",
		c.id, c.transport, c.cursor.LastEventID, slices.Sorted(maps.Keys(c.waiting)), c.pendingPermissions, c.lastErr)
}
