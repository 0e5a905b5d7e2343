package redact_test

import (
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

func TestTextRedactsSecretsWithAnyLineEnding(t *testing.T) {
	for _, c := range []struct {
		text, expected string
		secrets        []string
	}{
		{"401 for open-sesame, open-sesame", "401 for ***, ***", []string{"\uFEFFopen-sesame\r\n"}},
		{"bad key: second-line", "bad key: ***", []string{"first-line\r\nsecond-line\r\n"}},
		{"as operator:operator-sesame", "as ***:***", []string{"operator", "operator-sesame"}},
		{"strict is true", "strict is true", []string{"true", ""}},
	} {
		if actual := redact.Text(c.text, c.secrets...); actual != c.expected {
			t.Errorf("Text(%q, %q) = %q, expected %q", c.text, c.secrets, actual, c.expected)
		}
	}
}
