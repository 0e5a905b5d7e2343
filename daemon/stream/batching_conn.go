package stream

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// batchingConn coalesces the WebSocket library's writes, one per message, into one
// write per batch. Because the library never blocks on the network, a stalled peer
// does not trigger the library's short control-frame timeouts.
type batchingConn struct {
	net.Conn
	timeout  time.Duration
	lastRead atomic.Int64 // Unix nanoseconds.

	flushMu sync.Mutex // Held while writing to the network.

	mu         sync.Mutex
	pending    *Batch
	isBatching bool
}

func (c *batchingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.lastRead.Store(time.Now().UnixNano())
	return n, err
}

// getIdleTime returns the time since the peer last sent anything.
func (c *batchingConn) getIdleTime() time.Duration {
	return time.Since(time.Unix(0, c.lastRead.Load()))
}

func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending == nil {
		c.pending = newBatch(false)
		if !c.isBatching {
			go c.flushWrites() // A control frame: ping, pong or close.
		}
	}
	c.pending.buf = append(c.pending.buf, p...)
	return len(p), nil
}

// batchWrites buffers everything that write writes, and then sends it, blocking until the peer accepts it.
func (c *batchingConn) batchWrites(write func() error) error {
	c.flushMu.Lock()
	defer c.flushMu.Unlock()
	c.mu.Lock()
	c.isBatching = true
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	batch := c.pending
	c.pending, c.isBatching = nil, false
	c.mu.Unlock()
	if batch == nil {
		return err
	}
	defer batch.release()
	for chunk := range slices.Chunk(batch.buf, maxWriteBytes) {
		_ = c.SetWriteDeadline(time.Now().Add(c.timeout)) // If this fails, the write fails too.
		if _, err := c.Conn.Write(chunk); err != nil {
			_ = c.Conn.Close() // The read loop reports the closure.
			return err
		}
	}
	return err
}

func (c *batchingConn) flushWrites() {
	_ = c.batchWrites(func() error { return nil }) // A failure closes the connection.
}

// Close allows finalWriteTimeout for a close frame to be sent. It does not block,
// because the library calls it under a lock that a sender may be waiting for.
func (c *batchingConn) Close() error {
	closeNow := func() { _ = c.Conn.Close() }
	timer := time.AfterFunc(finalWriteTimeout, closeNow)
	go func() {
		c.flushWrites()
		timer.Stop()
		closeNow()
	}()
	return nil
}
