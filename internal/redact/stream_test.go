package redact_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

func FuzzReaderEqualsReplaceAllForAnyChunking(f *testing.F) {
	f.Add("aaabaab aa", "aab")
	f.Add(strings.Repeat("x", 4090)+"sk-0123456789s", "sk-0123456789")
	f.Fuzz(func(t *testing.T, body, secret string) {
		if secret == "" || len(secret) > redact.MaxStreamSecretBytes {
			return
		}
		expected := strings.ReplaceAll(body, secret, strings.Repeat("*", len(secret)))
		for _, source := range []io.Reader{strings.NewReader(body), iotest.OneByteReader(strings.NewReader(body))} {
			if actual, err := io.ReadAll(redact.NewReader(source, secret)); string(actual) != expected || err != nil {
				t.Errorf("read %q, %v; expected %q", actual, err, expected)
			}
		}
	})
}
