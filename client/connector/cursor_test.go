package connector

import (
	"bytes"
	"encoding/json/jsontext"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

func FuzzTrailingCursorFastPathMatchesParser(f *testing.F) {
	const meta = `"_meta":{"qwen":{"cursor":{"lastEventId":12,"eventEpoch":"e"}}}`
	for _, seed := range []string{`{"a":1,` + meta + `}`, `{` + meta + `}`, `{"a":{"b":1,` + meta + `}}`, `{"_meta":{"own":1},` + meta + `}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		rest, id, ok := cutTrailingCursor(bytes.Clone(payload), "e")
		if !ok || !jsontext.Value(payload).IsValid() {
			return
		}
		var cursor wire.Cursor
		err := wire.Unmarshal(jsonedit.Get(payload, "_meta", "qwen", "cursor"), &cursor)
		if expected := jsonedit.Delete(payload, "_meta"); err != nil || cursor.LastEventID != id || !bytes.Equal(compactJSON(rest), compactJSON(expected)) {
			t.Errorf("actual %s and %d, expected %s and %d (%v)", rest, id, expected, cursor.LastEventID, err)
		}
	})
}

func compactJSON(value jsontext.Value) []byte {
	_ = value.Compact()
	return value
}
