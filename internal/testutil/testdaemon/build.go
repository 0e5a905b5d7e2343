package testdaemon

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// BuildDaemon builds qwend with the release flags, once, and returns its path.
func BuildDaemon(t testing.TB) string { return getBinaryPath(t, "qwend") }

// BuildFakeAgent builds the fake agent, once, and returns its path.
func BuildFakeAgent(t testing.TB) string { return getBinaryPath(t, "fake-agent") }

func getBinaryPath(t testing.TB, name string) string {
	t.Helper()
	dir, err := buildBinaries()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name)
}

// buildBinaries writes to a directory that all test packages share, so that only the first package
// links and no package has to clean up.
var buildBinaries = sync.OnceValues(func() (string, error) {
	gomod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(gomod)))
	dir := filepath.Join(root, "bin", "test")
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := errors.Join(os.MkdirAll(dir, 0o750), lock.Lock()); err != nil {
		return "", err
	}
	defer lock.Close()

	// go build unlinks a binary before replacing it, so running processes are unaffected.
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", dir, "./cmd/qwend", "./internal/testutil/fakeagent/cmd/fake-agent")
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building qwend: %w\n%s", err, out)
	}
	return dir, registerSourceDependencies(root)
})

// registerSourceDependencies lists the source directories of the binaries. go test records the
// files that a test reads, so a change in those directories invalidates cached results.
func registerSourceDependencies(root string) error {
	for _, dir := range []string{"api/wire", "bridge", "cmd/qwend", "daemon", "internal"} {
		if err := filepath.WalkDir(filepath.Join(root, dir), func(string, os.DirEntry, error) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}
