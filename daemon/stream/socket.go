package stream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
)

// Socket is a WebSocket that any number of streams share. One goroutine must keep reading it.
type Socket struct {
	ws   *websocket.Conn
	conn *batchingConn
	// sendMu keeps the fragments of one message contiguous.
	sendMu sync.Mutex
}

// Upgrade accepts a WebSocket, whose Origin the caller has checked, and pings
// it until ctx ends. On failure, it has already written the HTTP response.
func Upgrade(ctx context.Context, w http.ResponseWriter, r *http.Request, timing Timing) (*Socket, error) {
	upgrader := &upgrader{ResponseWriter: w, timeout: timing.PeerTimeout}
	ws, err := websocket.Accept(upgrader, r, &websocket.AcceptOptions{Subprotocols: []string{wire.Subprotocol}, InsecureSkipVerify: true})
	if err != nil {
		return nil, err
	}
	ws.SetReadLimit(-1) // Read enforces the limit without closing the socket.
	s := &Socket{ws: ws, conn: upgrader.conn}
	go s.sendPings(ctx, timing)
	return s, nil
}

// upgrader puts a batchingConn under the WebSocket library.
type upgrader struct {
	http.ResponseWriter
	timeout time.Duration
	conn    *batchingConn
}

func (u *upgrader) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(u.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	u.conn = &batchingConn{Conn: conn, timeout: u.timeout}
	buffered.Writer.Reset(u.conn)
	return u.conn, buffered, nil
}

// sendPings keeps proxies from timing out, and closes the socket if the peer is unresponsive.
func (s *Socket) sendPings(ctx context.Context, timing Timing) {
	ticker := time.NewTicker(timing.Heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Each ping has its own goroutine, so that a late pong does not delay the next ping.
		go func() {
			wait, cancel := context.WithTimeout(ctx, timing.PeerTimeout)
			defer cancel()
			if s.ws.Ping(wait) != nil && ctx.Err() == nil && s.conn.getIdleTime() >= timing.PeerTimeout {
				_ = s.ws.CloseNow() // The read loop reports the closure.
			}
		}()
	}
}

// Read returns the next text message, and grows reservation to cover it. For a rejected
// message, it returns the JSON-RPC envelope and the rejection, and the socket stays open.
func (s *Socket) Read(reservation *memlimit.Reservation) (message []byte, rejection, err error) {
	for {
		kind, reader, err := s.ws.Reader(context.Background())
		if err != nil {
			return nil, nil, err
		}
		// A blocked read can be interrupted only by closing the socket.
		stalled := time.AfterFunc(stallTimeout, func() { s.Close(websocket.StatusPolicyViolation, errTooSlow.Message) })
		message, rejection, err := readMessage(newTimedReader(reader, func() { stalled.Reset(stallTimeout) }), reservation)
		if stalled.Stop(); kind == websocket.MessageText || rejection != nil || err != nil {
			return message, rejection, err
		}
		reservation.Release()
	}
}

// Send sends one message.
func (s *Socket) Send(message []byte) error {
	batch := s.newBatch()
	defer batch.release()
	batch.Add(message)
	return s.sendBatch(batch)
}

// Close sends a close frame with code and reason, and unblocks the socket's reader and writers.
func (s *Socket) Close(code websocket.StatusCode, reason string) {
	// The library would wait five seconds for a peer that does not answer.
	defer time.AfterFunc(finalWriteTimeout, func() { _ = s.conn.Conn.Close() }).Stop()
	_ = s.ws.Close(code, reason) // The socket may already be closed.
	s.conn.flushWrites()
}

func (s *Socket) newBatch() *Batch                    { return newBatch(false) }
func (s *Socket) getHeartbeatTicks() <-chan time.Time { return nil }
func (s *Socket) sendHeartbeat() error                { return nil }

func (s *Socket) sendBatch(batch *Batch) error {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if len(batch.borrowed) > 0 {
		return batch.forEachMessage(func(start, end int) error { return s.sendFragments(batch, start, end) })
	}
	return s.conn.batchWrites(func() error {
		return batch.forEachMessage(func(start, end int) error {
			return s.ws.Write(context.Background(), websocket.MessageText, batch.buf[start:end])
		})
	})
}

// sendFragments sends one message in fragments, so that it is never copied whole.
func (s *Socket) sendFragments(batch *Batch, start, end int) error {
	message, err := s.ws.Writer(context.Background(), websocket.MessageText)
	if err != nil {
		return err
	}
	err = batch.writeRange(start, end, func(chunk []byte) error { return s.sendFragment(message, chunk) })
	return errors.Join(err, s.conn.batchWrites(message.Close))
}

func (s *Socket) sendFragment(message io.Writer, chunk []byte) error {
	return s.conn.batchWrites(func() error {
		_, err := message.Write(chunk)
		return err
	})
}
