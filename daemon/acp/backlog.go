package acp

import (
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	// MaxBacklog limits the number of a connection's requests in progress and unsent responses.
	MaxBacklog = 2048
	// MaxBacklogBytes limits their total size over all connections. Only a
	// connection that holds at least largeBacklogBytes is rejected for it.
	MaxBacklogBytes   = 256 << 20
	largeBacklogBytes = 1 << 20
)

var (
	errBacklogCount = wire.Errorf(wire.CodeRequestLimit,
		"a connection may have at most %d unanswered requests and unread responses", MaxBacklog).With("limit", MaxBacklog)
	errBacklogBytes = wire.Errorf(wire.CodeRequestLimit,
		"unanswered requests and unread responses of all connections exceed %d MiB: read this connection's responses",
		MaxBacklogBytes>>20).With("limit", MaxBacklogBytes)
)

// backlog counts the messages that the daemon holds in memory for one connection.
type backlog struct{ count, bytes atomic.Int64 }

func (b *backlog) addMessage(message []byte) {
	b.count.Add(1)
	b.bytes.Add(int64(len(message)))
}

func (b *backlog) removeMessage(message []byte) {
	b.count.Add(-1)
	b.bytes.Add(-int64(len(message)))
}

// checkLimits returns an error if the backlog must not grow. It calls
// sumAllConnections only when this backlog is large.
func (b *backlog) checkLimits(sumAllConnections func() int64) error {
	switch {
	case b.count.Load() >= MaxBacklog:
		return errBacklogCount
	case b.bytes.Load() >= largeBacklogBytes && sumAllConnections() >= MaxBacklogBytes:
		return errBacklogBytes
	}
	return nil
}
