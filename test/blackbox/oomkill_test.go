package blackbox

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestSessionIsNotifiedOfContainerOOMKill(t *testing.T) {
	t.Parallel()
	killFile := filepath.Join(t.TempDir(), "oom-killed-at")
	f := testdaemon.NewFixture(t, testdaemon.Options{Flags: []string{"--oom-kill-file", killFile}})
	sessionID := f.CreateSession().SessionID
	countNotices := func() (count int) {
		for _, event := range f.ReadHistory(sessionID) {
			if event.Type == wire.EventNotice && strings.Contains(string(event.Raw), "spec.agent.resources.limits.memory") {
				count++
			}
		}
		return count
	}

	// The annotation is already there when the daemon restarts, before the session is loaded.
	f.Kill()
	testutil.WriteFile(t, killFile, time.Now().Add(-time.Second).Format(time.RFC3339))
	f.Start()
	f.Post("/session/"+sessionID+"/prompt", map[string]any{"prompt": []any{map[string]string{"type": "text", "text": "hello"}}}, nil)
	testutil.WaitUntil(t, "the next turn reports the kill", func() bool { return countNotices() == 1 })

	// The annotation arrives while the session is loaded.
	testutil.WriteFile(t, killFile, time.Now().Format(time.RFC3339))
	testutil.WaitUntil(t, "the loaded session is notified", func() bool { return countNotices() == 2 })
}
