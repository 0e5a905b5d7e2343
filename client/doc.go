// Package client is the Go client for a workspace's daemon.
//
// A [Client] has one typed method for each operation in [wire.Operations],
// implemented once on top of a [Transport]. The same calls return the same
// results, events and errors over REST ([NewREST]), ACP over HTTP ([NewACPHTTP])
// and ACP over WebSocket ([NewWebSocket]). [Negotiate] selects the first
// transport that can connect. Transports connect on first use. A WebSocket
// carries calls and events, and buffers up to 8 MiB for a slow subscriber, which
// then reads the rest from the daemon's log. The other two transports open one
// SSE stream for each subscription.
//
// These transports report a lost connection with [ErrTransportClosed].
// [NewReconnecting] recovers instead: subscriptions resume from their cursor
// with no gap or duplicate, and prompts are resent with their idempotency key,
// so that each runs once. Another call is resent only if the Idempotency of its
// operation allows that.
//
// An error response from the daemon is a [*wire.Error], and a response from any
// other server is a [*ProxyError]. Clients and transports are safe for
// concurrent use, also from inside a loop over events.
package client

//go:generate go run ./internal/generate
