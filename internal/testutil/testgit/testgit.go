// Package testgit sets up and inspects git checkouts in tests.
package testgit

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// scriptPath is the PATH of scripts, even if a test changes that of the code under test.
var scriptPath = os.Getenv("PATH")

// IsolateConfig makes git ignore the user's and the system's configuration. Call it from TestMain.
func IsolateConfig() {
	os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
}

// RunScript runs script in dir, and returns its output. The script can commit, and call `edit SED-SCRIPT FILE`.
func RunScript(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", `edit() { sed "$1" "$2" > edited; cat edited > "$2"; rm edited; }; `+script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "PATH="+scriptPath, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=protocol.file.allow", "GIT_CONFIG_VALUE_0=always",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// ReadFiles describes the type, the executable bit and the content of each file under dir, outside .git.
func ReadFiles(t testing.TB, dir string) map[string]string {
	t.Helper()
	return readFiles(t, dir, ".git")
}

// ReadAllFiles is ReadFiles with the files in .git.
func ReadAllFiles(t testing.TB, dir string) map[string]string {
	t.Helper()
	return readFiles(t, dir, "")
}

func readFiles(t testing.TB, dir, skippedName string) map[string]string {
	t.Helper()
	files := map[string]string{}
	testutil.RequireNoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch isSkipped := err == nil && entry.Name() == skippedName; {
		case isSkipped && entry.IsDir():
			return fs.SkipDir
		case err != nil || isSkipped || entry.IsDir():
			return err
		}
		mode := testutil.Must(entry.Info()).Mode() & (fs.ModeType | 0o100)
		var content []byte
		if mode.IsRegular() {
			content = testutil.Must(os.ReadFile(path))
		}
		linkTarget, _ := os.Readlink(path)
		files[strings.TrimPrefix(path, dir+"/")] = fmt.Sprintf("%v %q %.30q %.4x", mode, linkTarget, content, sha256.Sum256(content))
		return nil
	}))
	return files
}

// ExpectFiles compares two results of ReadFiles.
func ExpectFiles(t testing.TB, actual, expected map[string]string) {
	t.Helper()
	allFiles := maps.Clone(actual)
	maps.Copy(allFiles, expected)
	for path := range allFiles {
		testutil.ExpectEqual(t, "file "+path, actual[path], expected[path])
	}
}
