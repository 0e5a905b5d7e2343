package httpapi

import (
	"net/http"
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// maxEventID is the largest integer that JavaScript holds exactly.
const maxEventID = 1<<53 - 1

// ParseCursor returns the cursor in the headers of an event stream request, or nil if
// there is none. It rejects a malformed cursor, because ignoring it would silently skip events.
func ParseCursor(header http.Header) (*wire.Cursor, error) {
	text := header.Get(wire.HeaderLastEventID)
	if text == "" {
		return nil, nil //nolint:nilnil // No cursor means live events only.
	}
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id > maxEventID {
		return nil, wire.Errorf(wire.CodeInvalidCursor, "Last-Event-ID must be a decimal number below 2^53, not %.40q", text)
	}
	return &wire.Cursor{LastEventID: id, Epoch: header.Get(wire.HeaderEventEpoch)}, nil
}

// SetCursor is the inverse of ParseCursor.
func SetCursor(header http.Header, cursor wire.Cursor) {
	header.Set(wire.HeaderLastEventID, strconv.FormatUint(cursor.LastEventID, 10))
	if cursor.Epoch != "" {
		header.Set(wire.HeaderEventEpoch, cursor.Epoch)
	}
}
