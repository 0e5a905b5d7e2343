package testdaemon

import (
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy is a TCP proxy on loopback that breaks connections on request.
type Proxy struct {
	// URL has the form http://127.0.0.1:PORT.
	URL string

	listener net.Listener
	running  sync.WaitGroup
	done     chan struct{}

	mu         sync.Mutex
	target     string
	pairs      map[*connPair]bool // Nil once closed.
	resetCount int
}

type connPair struct {
	client, server net.Conn
	blackholed     atomic.Bool
	closed         chan struct{}
}

// NewProxy starts a proxy to target, a URL of the form http://HOST:PORT. It stops when the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{URL: "http://" + listener.Addr().String(), listener: listener, done: make(chan struct{}), pairs: map[*connPair]bool{}}
	p.SetTarget(target)
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.relayConnection(client) })
		}
	})
	t.Cleanup(p.close)
	return p
}

// SetTarget routes new connections to target. If target is "", they are closed.
func (p *Proxy) SetTarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = strings.TrimPrefix(target, "http://")
}

// ResetConnections resets every open connection, on both sides.
func (p *Proxy) ResetConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for pair := range p.pairs {
		p.resetCount++
		p.closePairLocked(pair, true)
	}
}

// ResetConnectionsEvery calls ResetConnections every interval, until the test ends.
func (p *Proxy) ResetConnectionsEvery(interval time.Duration) {
	p.running.Go(func() {
		for {
			select {
			case <-time.After(interval):
				p.ResetConnections()
			case <-p.done:
				return
			}
		}
	})
}

// ResetCount returns the number of connections that ResetConnections has reset.
func (p *Proxy) ResetCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.resetCount
}

// BlackholeConnections stops forwarding on the open connections without closing them, as a
// suspended client does. New connections work.
func (p *Proxy) BlackholeConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for pair := range p.pairs {
		pair.blackholed.Store(true)
	}
}

func (p *Proxy) relayConnection(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()

	pair := &connPair{client: client, server: server, closed: make(chan struct{})}
	p.mu.Lock()
	open := p.pairs != nil && p.target == target
	if open {
		p.pairs[pair] = true
	}
	p.mu.Unlock()
	if open {
		p.running.Go(func() { p.copyData(pair, server, client) })
		p.copyData(pair, client, server)
	}
}

func (p *Proxy) copyData(pair *connPair, to io.Writer, from io.Reader) {
	for buf := make([]byte, 32<<10); ; {
		n, err := from.Read(buf)
		if pair.blackholed.Load() {
			<-pair.closed
			return
		}
		if _, writeErr := to.Write(buf[:n]); err != nil || writeErr != nil {
			break
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closePairLocked(pair, false)
}

// closePairLocked closes pair if it is open, with a TCP reset if reset is true. The caller holds p.mu.
func (p *Proxy) closePairLocked(pair *connPair, reset bool) {
	if !p.pairs[pair] {
		return
	}
	delete(p.pairs, pair)
	close(pair.closed)
	for _, conn := range []net.Conn{pair.client, pair.server} {
		if reset {
			_ = conn.(*net.TCPConn).SetLinger(0)
		}
		_ = conn.Close()
	}
}

func (p *Proxy) close() {
	close(p.done)
	_ = p.listener.Close()
	p.mu.Lock()
	for pair := range p.pairs {
		p.closePairLocked(pair, true)
	}
	p.pairs = nil
	p.mu.Unlock()
	p.running.Wait()
}
