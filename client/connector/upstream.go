package connector

import "qwenworkspace.dev/qwen-workspaces/client/internal/transport"

// connection is an initialized /acp connection.
type connection interface {
	SendMessage(sessionID string, message []byte)
	ReadMessages(handle func(message []byte) error) error
	Close()
}

// upstream is the state of the current connection to the daemon.
type upstream struct {
	// conn is nil while disconnected.
	conn connection
	// daemon is nil until the first connection, and keeps its value while disconnected.
	daemon *transport.InitializeResult
	// disconnectCause, once set, closes conn after the current message.
	disconnectCause error
	// madeProgress is true once conn has delivered a new event or a response.
	madeProgress bool
}

func (u *upstream) isConnected() bool { return u.conn != nil }

// sendMessage drops message while disconnected.
func (u *upstream) sendMessage(sessionID string, message []byte) {
	if u.isConnected() {
		u.conn.SendMessage(sessionID, message)
	}
}

func (u *upstream) requestDisconnect(cause error) { u.disconnectCause = cause }
func (u *upstream) recordProgress()               { u.madeProgress = true }

func (u *upstream) setConnection(conn connection, daemon *transport.InitializeResult) {
	*u = upstream{conn: conn, daemon: daemon}
}

// clearConnection reports whether the connection made progress.
func (u *upstream) clearConnection() (madeProgress bool) {
	madeProgress = u.madeProgress
	*u = upstream{daemon: u.daemon}
	return madeProgress
}
