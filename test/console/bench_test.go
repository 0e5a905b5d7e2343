//go:build bench

package console

import (
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestTimeToOpenALongSession(t *testing.T) {
	runScript(t, "bench.mjs", testdaemon.Start(t, testdaemon.Options{}))
}
