package connector

import (
	"bytes"
	"encoding/json/jsontext"
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// The daemon usually appends a cursor as: cursorPrefix, event id, cursorInfix, epoch, cursorSuffix.
const (
	cursorPrefix = `,"_meta":{"qwen":{"cursor":{"lastEventId":`
	cursorInfix  = `,"eventEpoch":"`
	cursorSuffix = `"}}}}`
)

// cutCursor removes the wire.EventMeta from payload, whose bytes it may overwrite.
func cutCursor(payload jsontext.Value, expectedEpoch string) (rest jsontext.Value, cursor wire.Cursor, found bool) {
	if rest, eventID, ok := cutTrailingCursor(payload, expectedEpoch); ok {
		return rest, wire.Cursor{LastEventID: eventID, Epoch: expectedEpoch}, true
	}
	path := []string{"_meta", "qwen", "cursor"}
	if wire.Unmarshal(jsonedit.Get(payload, path...), &cursor) != nil {
		return payload, wire.Cursor{}, false
	}
	return jsonedit.Delete(payload, path...), cursor, true
}

// cutTrailingCursor is the fast path, which avoids parsing each chunk twice. In valid JSON, a suffix
// with these unescaped quotes and these braces can only be the last member of the outermost object.
func cutTrailingCursor(payload []byte, epoch string) (rest []byte, eventID uint64, ok bool) {
	for _, suffix := range [...]string{cursorSuffix, epoch, cursorInfix} {
		if payload, ok = cutSuffix(payload, suffix); !ok {
			return nil, 0, false
		}
	}
	digitsStart := len(bytes.TrimRight(payload, "0123456789"))
	eventID, err := strconv.ParseUint(string(payload[digitsStart:]), 10, 64)
	if rest, ok = cutSuffix(payload[:digitsStart], cursorPrefix); !ok || err != nil {
		return nil, 0, false
	}
	return append(rest, '}'), eventID, true
}

// cutSuffix is bytes.CutSuffix for a string suffix, without an allocation.
func cutSuffix(text []byte, suffix string) ([]byte, bool) {
	index := len(text) - len(suffix)
	if index < 0 || string(text[index:]) != suffix {
		return nil, false
	}
	return text[:index], true
}
