// Package acp serves /acp: the Agent Client Protocol over Streamable HTTP and
// over WebSocket. It translates messages and holds no session logic.
//
// A message arrives in http.go or socket.go, dispatch.go schedules it, and the
// connection's dialect handles it by invoking an operation. The dialects are in
// standard.go, qwensdk.go and envelopes.go; README.md compares them.
//
// Each session that a connection has joined has a feed: a cursor into the
// session's log, and the responses that must be ordered with its events. A
// feedReader renders a feed onto one stream. The response to a prompt is
// rendered from the turn's end event, so it cannot overtake the turn's chunks or
// be lost with a stream.
//
// Locks are taken in this order: registry.mu, feedSet.mu, feed.mu, and then
// those of the bridge. The mutexes of the other types guard only their own
// fields, and no lock is taken under them.
package acp
