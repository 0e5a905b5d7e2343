//go:build conformance

package realagent

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestShortCommandsOfConcurrentSessionsKeepTheirOutput(t *testing.T) {
	const sessions, commands = 8, 8
	f := newFixture(t, testdaemon.Options{})
	var group sync.WaitGroup
	for range sessions {
		session := f.createSession(t, "yolo")
		group.Go(func() {
			for i := range commands {
				reply, err := f.tryTurn(t, session, fmt.Sprintf("@shell echo sum-$((%d + 1))", i))
				if expected := fmt.Sprintf("sum-%d", i+1); err != nil || !strings.Contains(reply, expected) {
					t.Errorf("reply: %q, expected %q; error: %v", reply, expected, err)
				}
			}
		})
	}
	group.Wait()
}
