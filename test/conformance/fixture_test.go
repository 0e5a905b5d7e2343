package conformance

import (
	"os"
	"path/filepath"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/loginmock"
)

// createSampleWorkspace returns a new directory with the files that the cases require.
func createSampleWorkspace(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "workspace")
	for name, content := range map[string]string{
		"src/windows.txt": "\uFEFFone\r\ntwo\r\nthree\r\n", "image.bin": "\x00\x01\x02\x03",
		".gitignore": "*.log\n", "debug.log": "ignored\n", "../outside": "not yours\n",
	} {
		testutil.WriteFile(t, filepath.Join(dir, name), content)
	}
	testutil.RequireNoError(t, os.Symlink("../outside", filepath.Join(dir, "escape")))
	return dir
}

// startLoginMock starts an OAuth provider with the given poll responses, and returns the daemon
// flags that select it.
func startLoginMock(t *testing.T, answers ...string) []string {
	deviceURL, tokenURL := (&loginmock.Provider{PollResponses: answers}).Start(t)
	return []string{"--login-device-url", deviceURL, "--login-token-url", tokenURL, "--login-client-id", loginmock.ClientID}
}
