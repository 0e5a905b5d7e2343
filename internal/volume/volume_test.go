package volume

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// test/blackbox tests this package on a tmpfs that is really full.

func TestFileSystemWithFreeSpaceIsNotExhausted(t *testing.T) {
	dir := t.TempDir()
	if exhaustion := FindExhaustion(dir, filepath.Join(dir, "not", "created")); exhaustion != nil {
		t.Errorf("FindExhaustion = %v, expected nil", exhaustion)
	}
}

func TestDeduplicateDirsKeepsOneDirectoryOfEachFileSystem(t *testing.T) {
	dir := t.TempDir()
	actual := DeduplicateDirs(dir, "/dev", filepath.Join(dir, "not", "created"), dir)
	testutil.ExpectEqual(t, "directories", strings.Join(actual, " "), dir+" /dev")
}

func TestReserveIsRepairedAndReleasedByALaterProcess(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "reserve")
	testutil.WriteFile(t, filepath.Join(dir, "0"), "truncated")
	testutil.RequireNoError(t, (&Reserve{Dir: dir}).Allocate())
	var totalBytes int64
	for _, entry := range testutil.Must(os.ReadDir(dir)) {
		totalBytes += testutil.Must(entry.Info()).Size()
	}
	testutil.ExpectEqual(t, "reserved bytes", totalBytes, 4<<20)

	testutil.RequireNoError(t, (&Reserve{Dir: dir}).Release())
	testutil.ExpectEqual(t, "the reserve is deleted", os.IsNotExist(testutil.GetError(os.Stat(dir))), true)
}
