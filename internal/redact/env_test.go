package redact_test

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

func TestLogContainsNoSecretFromEnvironment(t *testing.T) {
	secrets := redact.InEnv([]string{"npm_token=first-sesame", "HTTPS_PROXY=http://me:second%40sesame@proxy.test", "HOME=/home/someone",
		"MAX_TOKENS=12345678", "MIRROR=https://third-sesame@git.test", "GOOGLE_APPLICATION_CREDENTIALS=/home/someone"})
	var out bytes.Buffer
	log := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: redact.Attrs(secrets...)}))
	log.Info("first-sesame,third-sesame", "line", "second%40sesame in /home/someone", "error", errors.New("second@sesame of 12345678"), "count", 1)
	if expected := `msg=***,*** line="*** in /home/someone" error="*** of 12345678" count=1`; !strings.Contains(out.String(), expected) {
		t.Errorf("log = %s, expected it to contain %s", &out, expected)
	}
}
