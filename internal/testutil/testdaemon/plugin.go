package testdaemon

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// BuildPlugin builds kubectl-qwen for t, and returns its path.
func BuildPlugin(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubectl-qwen")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-o", path, "qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building kubectl-qwen: %v\n%s", err, output)
	}
	return path
}
