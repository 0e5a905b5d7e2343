package transport

import (
	"context"
	"encoding/json/jsontext"
	"net"
	"net/http"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// Streamable is an initialized /acp connection over Streamable HTTP, with the
// same methods as WebSocket. It sends messages by POST, in order, and receives
// them on one stream per connection and one per session. The connection closes
// when any of its streams ends.
type Streamable struct {
	ctx               context.Context
	cancel            context.CancelCauseFunc
	peer              *Peer
	heartbeatInterval time.Duration
	outgoing          *Queue[outgoingMessage]

	// handleMu serializes the calls of handle, which ReadMessages sets.
	handleMu sync.Mutex
	handle   func([]byte) error
	readers  sync.WaitGroup
	// openStreams is keyed by session id. The connection's stream has the empty key.
	openStreams map[string]bool
}

type outgoingMessage struct {
	sessionID string
	body      []byte
}

// DialStreamable sends initialize with params to peer.
func DialStreamable(ctx context.Context, peer *Peer, params jsontext.Value) (*Streamable, *InitializeResult, error) {
	peer, result, err := InitializeHTTP(ctx, peer, params)
	if err != nil {
		return nil, nil, err
	}
	s := &Streamable{peer: peer, heartbeatInterval: result.HeartbeatInterval(), outgoing: NewQueue[outgoingMessage](), openStreams: map[string]bool{}}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	context.AfterFunc(s.ctx, func() { DisconnectHTTP(peer) })
	return s, result, nil
}

// SendMessage queues message and takes ownership of it. The stream of sessionID is opened before the POST.
func (s *Streamable) SendMessage(sessionID string, message []byte) {
	s.outgoing.Push(outgoingMessage{sessionID, message})
}

// ReadMessages starts sending the queued messages, and calls handle for one
// incoming message at a time. It returns the error of handle, or the reason that the connection closed.
func (s *Streamable) ReadMessages(handle func(message []byte) error) error {
	s.handle = handle
	err := s.ensureStream("")
	if err == nil {
		err = s.outgoing.Consume(s.ctx, s.postMessage)
	}
	s.cancel(err)
	s.readers.Wait()
	return context.Cause(s.ctx)
}

func (s *Streamable) ensureStream(sessionID string) error {
	if s.openStreams[sessionID] {
		return nil
	}
	stream, err := s.peer.WithHeader(wire.HeaderSessionID, sessionID).OpenStream(s.ctx, wire.PathACP, nil, s.heartbeatInterval)
	if err != nil {
		return err
	}
	s.openStreams[sessionID] = true
	s.readers.Go(func() { s.cancel(stream.ReadMessages(s.deliverMessage)) })
	return nil
}

func (s *Streamable) postMessage(message outgoingMessage) error {
	err := s.ensureStream(message.sessionID)
	if err == nil {
		_, err = s.peer.Do(s.ctx, http.MethodPost, wire.PathACP, message.body)
	}
	if err == nil || IsTransient(err) {
		return err
	}
	// A rejection such as a proxy's 413 fails this request only, not the connection.
	if frame, scanErr := new(jsonrpc.Scanner).Scan(message.body); scanErr == nil && frame.ID != nil && !frame.IsResponse() {
		return s.deliverMessage(jsonrpc.AppendError(nil, frame.ID, err))
	}
	return err
}

func (s *Streamable) deliverMessage(message []byte) error {
	s.handleMu.Lock()
	defer s.handleMu.Unlock()
	return s.handle(message)
}

// Close closes the connection.
func (s *Streamable) Close() { s.cancel(NewClosedError(net.ErrClosed)) }
