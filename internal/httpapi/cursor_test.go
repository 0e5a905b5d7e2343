package httpapi_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
)

func FuzzParseCursor(f *testing.F) {
	for _, seed := range []string{"", "0", "007", "9007199254740991", "9007199254740992", "-1", "+1", "1.0", "1e3", "0x10", "1_0", "٣"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cursor, err := httpapi.ParseCursor(http.Header{wire.HeaderLastEventID: {text}})
		value, _ := strconv.ParseFloat(text, 64)
		switch isNumber := strings.Trim(text, "0123456789") == "" && value < 1<<53; {
		case text == "":
			if cursor != nil || err != nil {
				t.Fatalf("no cursor = %v, %v", cursor, err)
			}
		case !isNumber:
			if !wire.HasCode(err, wire.CodeInvalidCursor) {
				t.Fatalf("cursor of %q = %v, %v", text, cursor, err)
			}
		case err != nil || float64(cursor.LastEventID) != value:
			t.Fatalf("cursor of %q = %v, %v", text, cursor, err)
		}
	})
}
