package transport

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"net"
	"slices"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	// fragmentBytes is the frame size of a large message. Pongs are sent between frames during a slow upload.
	fragmentBytes = 16 << 10
	// maxRetainedBufferBytes bounds the read buffer that is reused between messages.
	maxRetainedBufferBytes = 1 << 20
)

// WebSocket is an initialized /acp connection over WebSocket.
type WebSocket struct {
	ctx        context.Context
	cancel     context.CancelCauseFunc
	conn       *websocket.Conn
	outgoing   *Queue[[]byte]
	readBuffer bytes.Buffer
	watchdog   watchdog
}

// DialWebSocket connects to peer and sends initialize with params.
func DialWebSocket(ctx context.Context, peer *Peer, params jsontext.Value) (*WebSocket, *InitializeResult, error) {
	s := &WebSocket{outgoing: NewQueue[[]byte]()}
	conn, err := peer.Upgrade(ctx, wire.PathACP, websocket.DialOptions{
		OnPingReceived: func(context.Context, []byte) bool { s.watchdog.resetTimer(); return true },
	})
	if err != nil {
		return nil, nil, err
	}
	conn.SetReadLimit(maxMessageBytes)
	s.conn = conn
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	context.AfterFunc(s.ctx, func() { _ = conn.CloseNow() })
	go func() { s.cancel(NewClosedError(s.outgoing.Consume(s.ctx, s.writeMessage))) }()

	detachFromCtx := context.AfterFunc(ctx, func() { s.cancel(context.Cause(ctx)) })
	s.SendMessage("", encodeInitializeRequest(params))
	message, err := s.readMessage()
	if !detachFromCtx() {
		return nil, nil, context.Cause(ctx) // The socket is closing, even if the response has arrived.
	}
	if err != nil {
		return nil, nil, err
	}
	result, err := parseInitializeResponse(message)
	if err != nil {
		s.Close()
		return nil, nil, err
	}
	go s.watchdog.monitorHeartbeats(s.ctx, result.HeartbeatInterval(), s.cancel)
	return s, result, nil
}

// SendMessage queues message and takes ownership of it. A write error is returned
// by ReadMessages. The session id is unused, because all sessions share the socket.
func (s *WebSocket) SendMessage(_ string, message []byte) { s.outgoing.Push(message) }

// writeMessage passes no deadline, which would cost a timer per call. Closing conn interrupts the write.
func (s *WebSocket) writeMessage(message []byte) error {
	if len(message) <= fragmentBytes {
		return s.conn.Write(context.Background(), websocket.MessageText, message)
	}
	w, err := s.conn.Writer(context.Background(), websocket.MessageText)
	if err != nil {
		return err
	}
	for fragment := range slices.Chunk(message, fragmentBytes) {
		if _, err := w.Write(fragment); err != nil {
			return err
		}
	}
	return w.Close()
}

// ReadMessages calls handle for each message, which is valid only during the
// call. It returns the error of handle, or the reason that the socket closed.
func (s *WebSocket) ReadMessages(handle func(message []byte) error) error {
	defer s.Close()
	for {
		message, err := s.readMessage()
		if err != nil {
			return err
		}
		if err := handle(message); err != nil {
			return err
		}
	}
}

func (s *WebSocket) readMessage() ([]byte, error) {
	if s.readBuffer.Reset(); s.readBuffer.Cap() > maxRetainedBufferBytes {
		s.readBuffer = bytes.Buffer{}
	}
	s.watchdog.resetTimer()
	_, message, err := s.conn.Reader(context.Background())
	if err == nil {
		_, err = s.readBuffer.ReadFrom(monitoredReader{message, &s.watchdog})
	}
	if err != nil {
		if status := websocket.CloseStatus(err); status != -1 {
			err = fmt.Errorf("the socket was closed with %v", status)
		}
		s.cancel(NewClosedError(err))
		return nil, context.Cause(s.ctx)
	}
	return s.readBuffer.Bytes(), nil
}

// Close closes the socket without a close handshake, which the daemon does not need.
func (s *WebSocket) Close() { s.cancel(NewClosedError(net.ErrClosed)) }
