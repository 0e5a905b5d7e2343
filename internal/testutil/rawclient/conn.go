package rawclient

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// Transport is a protocol that the daemon serves.
type Transport string

// The transports.
const (
	REST      Transport = "rest"
	HTTP      Transport = "acp-http"
	WebSocket Transport = "acp-ws"
)

// Transports lists every Transport.
var Transports = []Transport{REST, HTTP, WebSocket}

// Options configure how a Conn joins its session. The zero value receives only live events.
type Options struct {
	After *wire.Cursor
	// Load joins with session/load, over /acp.
	Load     bool
	ClientID string
	// ConnectionID reuses an earlier /acp connection over HTTP.
	ConnectionID string
	// StandardACP omits the cursor extension from initialize.
	StandardACP bool
	// RawOnlyBytes, if set, is the size from which a frame is not parsed, and has only Raw.
	RawOnlyBytes int
	// Headers are added to each request, as for Target.Do.
	Headers []string
}

// Conn is one client's connection to one session. One goroutine may call Next while others send.
// Nothing is read between calls of Next.
type Conn struct {
	Options
	Transport Transport
	// SerialNumber is unique among all Conns of the process.
	SerialNumber int64
	// Events is nil over a WebSocket.
	Events *EventStream

	target   Target
	session  string
	ctx      context.Context
	cancel   context.CancelFunc
	socket   *websocket.Conn
	buffered []Frame // Frames that Open read before the join response.
}

// serialCounter numbers Conns and prompts, so that request IDs stay unique on an /acp connection
// that several Conns use in turn.
var serialCounter atomic.Int64

// Open joins a session. Without opts.After, the Conn receives every event that occurs after Open
// returns. Over /acp, the response to a load, or to a resume with a cursor, arrives as a Response
// frame.
func Open(ctx context.Context, target Target, transport Transport, sessionID string, opts Options) (*Conn, error) {
	c := &Conn{Options: opts, Transport: transport, SerialNumber: serialCounter.Add(1), target: target, session: sessionID}
	c.ctx, c.cancel = context.WithCancel(ctx)
	var err error
	switch transport {
	case REST:
		c.Events, err = target.OpenStream(c.ctx, "/session/"+sessionID+"/events", c.buildStreamHeaders()...)
	case HTTP:
		err = c.openHTTP()
	case WebSocket:
		err = c.openSocket()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Conn) buildHeaders() []string {
	if c.Transport == REST {
		return append([]string{wire.HeaderClientID, c.ClientID}, c.Headers...)
	}
	return append([]string{wire.HeaderConnectionID, c.ConnectionID, wire.HeaderSessionID, c.session}, c.Headers...)
}

func (c *Conn) buildStreamHeaders() []string {
	if c.After == nil {
		return c.buildHeaders()
	}
	return append(c.buildHeaders(), wire.HeaderLastEventID, strconv.FormatUint(c.After.LastEventID, 10), wire.HeaderEventEpoch, c.After.Epoch)
}

func (c *Conn) encodeInitialize() string {
	params := wire.InitializeParams{ProtocolVersion: wire.ProtocolVersion}
	params.Meta.Qwen = wire.ConnectionOptions{ClientID: c.ClientID, Cursors: !c.StandardACP}
	return EncodeRequest("initialize", wire.MethodInitialize, params)
}

func (c *Conn) openHTTP() (err error) {
	if c.ConnectionID == "" {
		var reply jsontext.Value
		header, err := c.target.Call(c.ctx, http.MethodPost, wire.PathACP, c.encodeInitialize(), &reply, c.Headers...)
		if err == nil {
			err = getFrameError(parseMessage(0, reply))
		}
		if err != nil {
			return err
		}
		c.ConnectionID = header.Get(wire.HeaderConnectionID)
	}
	if c.Events, err = c.target.OpenStream(c.ctx, wire.PathACP, c.buildStreamHeaders()...); err != nil || c.After != nil {
		return err
	}
	return c.joinSession()
}

func (c *Conn) openSocket() error {
	socket, response, err := websocket.Dial(c.ctx, c.target.URL+wire.PathACP, &websocket.DialOptions{
		HTTPClient: c.target.HTTP, HTTPHeader: c.target.buildHeader(c.Headers...),
	})
	if err != nil && response != nil && response.StatusCode >= http.StatusBadRequest {
		return decodeResponse(response, nil)
	}
	if err != nil {
		return err
	}
	c.socket = socket
	socket.SetReadLimit(-1)
	context.AfterFunc(c.ctx, func() { _ = socket.CloseNow() })
	if err := c.Send(c.encodeInitialize()); err != nil {
		return err
	}
	if err := getFrameError(c.readFrame()); err != nil {
		return err
	}
	return c.joinSession()
}

func (c *Conn) joinSession() error {
	params, method := wire.RestoreParams{SessionID: c.session}, wire.ResumeSession.Method
	if params.Meta.Qwen.Cursor = c.After; c.Load {
		method = wire.LoadSession.Method
	}
	if err := c.Send(EncodeRequest("join", method, params)); err != nil || c.Load || c.After != nil {
		return err
	}
	for {
		f, err := c.readFrame()
		if err != nil || f.ResponseID == "join" {
			return getFrameError(f, err)
		}
		c.buffered = append(c.buffered, f)
	}
}

func getFrameError(f Frame, err error) error {
	if err == nil && f.Err != nil {
		return f.Err
	}
	return err
}

// Next waits for the next frame.
func (c *Conn) Next() (f Frame, err error) {
	if len(c.buffered) == 0 {
		return c.readFrame()
	}
	f, c.buffered = c.buffered[0], c.buffered[1:]
	return f, nil
}

func (c *Conn) readFrame() (Frame, error) {
	var id uint64
	var data []byte
	var err error
	if c.socket != nil {
		_, data, err = c.socket.Read(context.Background())
	} else {
		id, data, err = c.Events.Next()
	}
	switch {
	case err != nil:
		return Frame{}, err
	case c.RawOnlyBytes > 0 && len(data) >= c.RawOnlyBytes:
		return Frame{Raw: data}, nil
	case c.Transport == REST:
		return parseEnvelope(id, data)
	}
	return parseMessage(id, data)
}

// EncodeRequest encodes a JSON-RPC request or, with no id, a notification.
func EncodeRequest(id, method string, params any) string {
	var encoded jsontext.Value
	if id != "" {
		encoded = wire.MustMarshal(id)
	}
	return string(jsonrpc.AppendRequest(nil, encoded, method, wire.MustMarshal(params)))
}

// Send sends message to /acp unmodified.
func (c *Conn) Send(message string) error {
	if c.socket != nil {
		return c.socket.Write(c.ctx, websocket.MessageText, []byte(message))
	}
	return c.postMessage(wire.PathACP, message)
}

func (c *Conn) postMessage(path string, body any, headers ...string) error {
	_, err := c.target.Call(c.ctx, http.MethodPost, path, body, nil, append(c.buildHeaders(), headers...)...)
	return err
}

// Prompt sends a prompt; idempotencyKey may be empty. The turn's end arrives as a frame.
func (c *Conn) Prompt(idempotencyKey, text string) error {
	params := wire.PromptParams{SessionID: c.session, Prompt: []jsontext.Value{wire.TextBlock(text)}}
	if c.Transport == REST {
		return c.postMessage("/session/"+c.session+"/prompt", params, wire.HeaderIdempotencyKey, idempotencyKey)
	}
	params.Meta.Qwen.PromptID = idempotencyKey
	return c.Send(EncodeRequest(fmt.Sprint(serialCounter.Add(1), "/", idempotencyKey), wire.Prompt.Method, params))
}

// Cancel cancels the running turn.
func (c *Conn) Cancel() error {
	if c.Transport == REST {
		return c.postMessage("/session/"+c.session+"/cancel", nil)
	}
	return c.Send(EncodeRequest("", wire.Cancel.Method, wire.SessionRef{SessionID: c.session}))
}

// Vote selects an option, or "cancelled". Only REST returns a rejection.
func (c *Conn) Vote(requestID, option string) error {
	ballot := wire.Ballot{Outcome: wire.Outcome{Outcome: wire.OutcomeSelected, OptionID: option}}
	if option == wire.OutcomeCancelled {
		ballot.Outcome = wire.Outcome{Outcome: option}
	}
	if c.Transport == REST {
		return c.postMessage("/session/"+c.session+"/permission/"+requestID, ballot)
	}
	return c.Send(string(jsonrpc.AppendResult(nil, wire.MustMarshal(wire.PermissionIDPrefix+requestID), wire.MustMarshal(ballot))))
}

// Close aborts the connection without a closing handshake.
func (c *Conn) Close() { c.cancel() }

// ReadHistory reads a session's log from its start, over REST.
func ReadHistory(ctx context.Context, target Target, sessionID string) (events []Frame, err error) {
	c, err := Open(ctx, target, REST, sessionID, Options{After: &wire.Cursor{}})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	for {
		f, err := c.Next()
		if err != nil || f.Type == wire.EventReplayComplete {
			return events, err
		}
		events = append(events, f)
	}
}
