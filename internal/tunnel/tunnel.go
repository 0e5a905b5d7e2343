// Package tunnel relays one TCP connection over one WebSocket. Both ends run the same code.
//
// A binary message carries data, and an empty binary message is a half-close. The
// receiver of a half-close answers with the text message "ack" once it has
// delivered all earlier data. The socket closes only after both acknowledgements,
// so its closure cannot discard data. Any other end resets the TCP connection.
//
// Back-pressure is that of TCP: an end does not read from the socket while its write
// blocks. WebSocket pings would time out meanwhile, so heartbeats are empty text
// messages, and their timeout counts only the time that an end spends reading.
package tunnel

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"
)

const (
	// MaxHeartbeatInterval is the longest time between two messages of an end.
	MaxHeartbeatInterval = 10 * time.Second
	readTimeout          = 6 * MaxHeartbeatInterval

	bufferBytes     = 64 << 10
	acknowledgement = "ack"
)

var errReadTimeout = errors.New("the other end of the tunnel sent no heartbeat for " + readTimeout.String())

// Conn is a connection that supports half-close, such as a *net.TCPConn.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

type relay struct {
	socket *websocket.Conn
	conn   Conn
	// delivered is closed once the peer's half-close has been applied to conn.
	// acknowledged is closed once the peer has applied the half-close of this end.
	delivered, acknowledged chan struct{}
}

// Relay copies between socket and conn until both directions have ended, either fails or ctx ends. It closes both.
func Relay(ctx context.Context, socket *websocket.Conn, conn Conn, heartbeatInterval time.Duration) error {
	socket.SetReadLimit(-1) // Messages are streamed through a fixed buffer.
	r := &relay{socket: socket, conn: conn, delivered: make(chan struct{}), acknowledged: make(chan struct{})}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	group, ctx := errgroup.WithContext(ctx)
	completed := make(chan struct{})
	group.Go(r.sendData)
	group.Go(func() error { return r.receiveMessages(abort) })
	group.Go(func() error {
		err := r.sendControlMessages(ctx, heartbeatInterval)
		if err == nil {
			close(completed)
		}
		return err
	})
	select {
	case <-completed:
		_ = socket.Close(websocket.StatusNormalClosure, "") // All data has been delivered.
		err := conn.Close()
		_ = group.Wait()
		return err
	case <-ctx.Done():
		Reset(conn)
		_ = socket.CloseNow()
		_ = group.Wait()
		return context.Cause(ctx)
	}
}

// Reset closes conn so that its peer reads an error, and cannot mistake truncated data for complete.
func Reset(conn Conn) {
	if tcpConn, ok := conn.(*net.TCPConn); ok {
		_ = tcpConn.SetLinger(0) // SetLinger fails only if conn is closed.
	}
	_ = conn.Close()
}

// sendData copies from conn to the socket. Its calls have no deadline, which would cost a timer each.
func (r *relay) sendData() error {
	buffer := make([]byte, bufferBytes)
	for {
		length, err := r.conn.Read(buffer)
		if length > 0 {
			if err := r.socket.Write(context.Background(), websocket.MessageBinary, buffer[:length]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return r.socket.Write(context.Background(), websocket.MessageBinary, nil)
		}
		if err != nil {
			return err
		}
	}
}

// sendControlMessages sends the heartbeats and the acknowledgement, and returns nil once both directions are complete.
func (r *relay) sendControlMessages(ctx context.Context, heartbeatInterval time.Duration) error {
	heartbeats := time.NewTicker(min(heartbeatInterval, MaxHeartbeatInterval))
	defer heartbeats.Stop()
	for delivered, acknowledged := r.delivered, r.acknowledged; delivered != nil || acknowledged != nil; {
		var message string
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-acknowledged:
			acknowledged = nil
			continue
		case <-delivered:
			delivered, message = nil, acknowledgement
		case <-heartbeats.C:
		}
		// If the write fails, receiveMessages fails too, after it has delivered what the socket has already received.
		_ = r.socket.Write(context.Background(), websocket.MessageText, []byte(message))
	}
	return nil
}

// receiveMessages returns once it has received both the half-close and the acknowledgement.
func (r *relay) receiveMessages(abort context.CancelCauseFunc) error {
	timeout := time.AfterFunc(readTimeout, func() { abort(errReadTimeout) })
	defer timeout.Stop()
	buffer, output := make([]byte, bufferBytes), &untimedWriter{r.conn, timeout}
	for isDelivered, isAcknowledged := false, false; !isDelivered || !isAcknowledged; timeout.Reset(readTimeout) {
		kind, message, err := r.socket.Reader(context.Background())
		if err != nil {
			return err
		}
		var target io.Writer = output
		if kind == websocket.MessageText {
			target = io.Discard
		}
		length, err := io.CopyBuffer(target, message, buffer)
		switch {
		case err != nil:
			return err
		case kind == websocket.MessageText && length > 0 && !isAcknowledged:
			isAcknowledged = true
			close(r.acknowledged)
		case kind == websocket.MessageBinary && length == 0 && !isDelivered:
			isDelivered = true
			_ = r.conn.CloseWrite() // If the connection has failed, sendData reports that.
			close(r.delivered)
		}
	}
	return nil
}

// untimedWriter suspends a read timeout during each write.
type untimedWriter struct {
	target  io.Writer
	timeout *time.Timer
}

func (w *untimedWriter) Write(data []byte) (int, error) {
	w.timeout.Stop()
	defer w.timeout.Reset(readTimeout)
	return w.target.Write(data)
}
