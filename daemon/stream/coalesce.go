package stream

import (
	"context"
	"net"
	"net/http"
)

// minCoalescedBytes is about the size of net/http's write buffer. It sends a larger write in up to
// three system calls, each of which also wakes the client.
const minCoalescedBytes = 3 << 10

// CoalescingListener accepts connections for which writeAndFlush has an effect.
// The server's ConnContext must call WithConn.
type CoalescingListener struct{ *net.TCPListener }

// Accept implements net.Listener.
func (l CoalescingListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return &coalescingConn{TCPConn: conn}, nil
}

type coalescingConn struct {
	*net.TCPConn
	// pending is set during writeAndFlush, whose goroutine is then the only writer.
	pending *Batch
}

func (c *coalescingConn) Write(data []byte) (int, error) {
	if c.pending == nil {
		return c.TCPConn.Write(data)
	}
	c.pending.buf = append(c.pending.buf, data...)
	return len(data), nil
}

type connKey struct{}

// WithConn returns the context for the requests of conn.
func WithConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// GetConn returns the connection of a request's ctx, or nil.
func GetConn(ctx context.Context) net.Conn {
	conn, _ := ctx.Value(connKey{}).(net.Conn)
	return conn
}

// writeAndFlush sends data to the client of w. On HTTP/1 without TLS, that
// takes one system call. ctx derives from the request's context.
func writeAndFlush(ctx context.Context, w http.ResponseWriter, data []byte) error {
	send := func() error {
		if _, err := w.Write(data); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	}
	if len(data) < minCoalescedBytes || len(data) > maxWriteBytes {
		return send()
	}
	conn, isPlain := GetConn(ctx).(*coalescingConn)
	if _, isExclusive := w.(http.Hijacker); !isPlain || !isExclusive { // HTTP/2 shares its connection.
		return send()
	}
	batch := newBatch(false)
	defer batch.release()
	conn.pending = batch
	err := send()
	conn.pending = nil
	if err == nil {
		_, err = conn.Write(batch.buf)
	}
	if err != nil {
		_ = conn.Close() // net/http has not seen the error, and would reuse the connection.
	}
	return err
}
