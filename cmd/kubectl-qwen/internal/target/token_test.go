package target

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestTokenFileIsDecodedAndValidated(t *testing.T) {
	for content, expected := range map[string]string{
		"abc":                                 "abc",
		"\ufeff abc\r\n\r\n":                  "abc",
		"\xff\xfea\x00b\x00c\x00\r\x00\n\x00": "abc",
		"\n":                                  "is empty",
		"Bearer abc":                          "only the token",
		"abc\ndef":                            "only the token",
		strings.Repeat("x", maxTokenBytes+1):  "exceeds the limit",
	} {
		path := filepath.Join(t.TempDir(), "token")
		testutil.WriteFile(t, path, content)
		token, err := (&Target{TokenFile: path}).ReadToken()
		if token != expected && !strings.Contains(fmt.Sprint(err), expected) || err != nil && strings.Contains(err.Error(), "abc") {
			t.Errorf("%.20q: token = %q, error = %v; expected %q", content, token, err, expected)
		}
	}
}
