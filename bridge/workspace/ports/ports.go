// Package ports connects to the servers on the workspace's loopback interface.
package ports

import (
	"context"
	"errors"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	// maxDialWait is below the idle timeout of common ingress controllers.
	maxDialWait  = 45 * time.Second
	dialInterval = 50 * time.Millisecond
)

// loopbackAddresses are the only addresses that are dialed. A server for "localhost" may listen on either.
var loopbackAddresses = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// Loopback implements the port operations. Its methods may be called concurrently.
type Loopback struct {
	isStarting func() bool
	// reserved is the set of the ports of the daemon and the credential proxy.
	reserved sync.Map
}

// NewLoopback returns a Loopback. isStarting reports whether a server of the workspace may be about to listen.
func NewLoopback(isStarting func() bool) *Loopback { return &Loopback{isStarting: isStarting} }

// ReservePort excludes ports from forwarding. Through a tunnel, a remote client would be a local one to them.
func (l *Loopback) ReservePort(ports ...int) {
	for _, port := range ports {
		l.reserved.Store(port, true)
	}
}

func (l *Loopback) isReserved(port int) bool {
	_, isReserved := l.reserved.Load(port)
	return isReserved
}

// CheckPort returns ref if its port may be forwarded.
func (l *Loopback) CheckPort(_ context.Context, ref *wire.PortRef) (*wire.PortRef, error) {
	switch {
	case ref.Port < 1 || ref.Port > math.MaxUint16:
		return nil, wire.Errorf(wire.CodeInvalidParams, "port must be between 1 and %d, not %d", math.MaxUint16, ref.Port)
	case l.isReserved(ref.Port):
		return nil, wire.Errorf(wire.CodePortForbidden, "port %d belongs to the daemon or the credential proxy, and cannot be forwarded", ref.Port)
	}
	return ref, nil
}

// DialPort connects to ref's port. While the workspace is starting, it waits for a listener.
func (l *Loopback) DialPort(ctx context.Context, ref *wire.PortRef) (*net.TCPConn, error) {
	if _, err := l.CheckPort(ctx, ref); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, maxDialWait)
	defer cancel()
	for {
		conn, err := dialLoopback(ctx, uint16(ref.Port))
		switch isRefused := errors.Is(err, syscall.ECONNREFUSED); {
		case err == nil:
			return conn, nil
		case !isRefused && ctx.Err() == nil:
			return nil, err
		case ctx.Err() != nil || !l.isStarting():
			return nil, wire.Errorf(wire.CodePortNotListening, "nothing accepts connections on port %d of the workspace's loopback interface", ref.Port)
		}
		select {
		case <-ctx.Done():
		case <-time.After(dialInterval):
		}
	}
}

func dialLoopback(ctx context.Context, port uint16) (*net.TCPConn, error) {
	var errs []error
	for _, address := range loopbackAddresses {
		conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(address, port))
		if err == nil {
			return conn, nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

// ListPorts returns the ports that DialPort can connect to.
func (l *Loopback) ListPorts(context.Context, *wire.None) (*wire.PortList, error) {
	listeners, err := readListeners()
	if err != nil {
		return nil, wire.Errorf(wire.CodeNotSupported, "listing the ports requires /proc: %v", err)
	}
	list, processNames := &wire.PortList{Ports: []wire.ListeningPort{}}, findProcessNames(listeners)
	for _, listener := range listeners {
		address, port := listener.address.Addr().Unmap(), int(listener.address.Port())
		if (address.IsUnspecified() || slices.Contains(loopbackAddresses, address)) && !l.isReserved(port) {
			list.Ports = append(list.Ports, wire.ListeningPort{Port: port, Process: processNames[listener.inode]})
		}
	}
	slices.SortStableFunc(list.Ports, func(a, b wire.ListeningPort) int { return a.Port - b.Port })
	list.Ports = slices.CompactFunc(list.Ports, func(a, b wire.ListeningPort) bool { return a.Port == b.Port })
	return list, nil
}
