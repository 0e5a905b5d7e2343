package wire

// Cursor is a position in a session's log: immediately after the event LastEventID.
type Cursor struct {
	LastEventID uint64 `json:"lastEventId"`
	// Epoch identifies the sequence of ids. It changes only if events may have been lost.
	Epoch string `json:"eventEpoch,omitzero"`
}
