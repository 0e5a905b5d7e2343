package reconnect

import "qwenworkspace.dev/qwen-workspaces/api/wire"

// Position is the point of a session's event log from which a stream resumes.
// The zero value is an unknown position.
type Position struct {
	cursor wire.Cursor
	known  bool
}

// Cursor returns the cursor after the last delivered event.
func (p *Position) Cursor() wire.Cursor { return p.cursor }

// IsKnown reports whether the position has been set.
func (p *Position) IsKnown() bool { return p.known }

// SetCursor moves the position to cursor, in either direction.
func (p *Position) SetCursor(cursor wire.Cursor) { p.cursor, p.known = cursor, true }

// AdvanceTo moves the position to cursor, and reports whether it moved. It ignores
// an earlier cursor of the same epoch, which the response to a resent prompt can carry.
func (p *Position) AdvanceTo(cursor wire.Cursor) (moved bool) {
	if p.known && cursor.Epoch == p.cursor.Epoch && cursor.LastEventID <= p.cursor.LastEventID {
		return false
	}
	p.SetCursor(cursor)
	return true
}

// ApplyResync moves the position to just before the first event that the daemon replays after resync.
func (p *Position) ApplyResync(resync wire.Resync) {
	p.SetCursor(wire.Cursor{LastEventID: max(resync.EarliestAvailableID, 1) - 1, Epoch: resync.Epoch})
}
