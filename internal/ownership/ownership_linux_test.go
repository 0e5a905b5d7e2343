package ownership

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const previousUser, sidecarUser = 1000680000, 999

// createTree returns a small tree of the current user.
func createTree(t *testing.T) (root string) {
	root = filepath.Join(t.TempDir(), "home")
	for name, content := range map[string]string{"a": "a", "bin/tool": "#!/bin/sh", "deep/er/" + strings.Repeat("n", 255): "long name"} {
		testutil.WriteFile(t, filepath.Join(root, name), content)
	}
	testutil.RequireNoError(t, os.Chmod(filepath.Join(root, "bin/tool"), 0o775))
	testutil.RequireNoError(t, os.Chtimes(filepath.Join(root, "a"), time.Time{}, time.Unix(1e9, 0)))
	testutil.RequireNoError(t, os.Symlink("/outside", filepath.Join(root, "link")))
	testutil.RequireNoError(t, os.Mkdir(filepath.Join(root, "empty"), 0o770))
	return root
}

func walkTree(t *testing.T, root string, visit func(path string, info fs.FileInfo)) {
	testutil.RequireNoError(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			visit(path, info)
		}
		return err
	}))
}

// describeTree lists the parent of root, with each entry's mode, content and link target, and each file's modification time.
func describeTree(t *testing.T, root string) string {
	var description strings.Builder
	walkTree(t, filepath.Dir(root), func(path string, info fs.FileInfo) {
		target, _ := os.Readlink(path)
		fmt.Fprintln(&description, path, info.Mode(), target)
		if info.Mode().IsRegular() {
			fmt.Fprintln(&description, info.ModTime(), string(testutil.Must(os.ReadFile(path))))
		}
	})
	return description.String()
}

func replaceTree(t *testing.T, root string) {
	directories := testutil.Must(replaceFiles(t.Context(), root, os.Geteuid()))
	for index := range directories {
		testutil.RequireNoError(t, replaceDirectory(directories[len(directories)-1-index]))
	}
}

func TestReplacementKeepsContentsModesAndTimes(t *testing.T) {
	root := createTree(t)
	expected, original := describeTree(t, root), testutil.Must(os.Stat(root))
	replaceTree(t, root)
	testutil.ExpectEqual(t, "tree", describeTree(t, root), expected)
	testutil.ExpectEqual(t, "root is the original directory", os.SameFile(original, testutil.Must(os.Stat(root))), false)
}

func TestInterruptedReplacementIsCompleted(t *testing.T) {
	root := createTree(t)
	expected := describeTree(t, root)
	testutil.WriteFile(t, getTempPath(filepath.Join(root, "a")), "partial copy")
	testutil.RequireNoError(t, replaceFile(filepath.Join(root, "a"), testutil.Must(os.Stat(filepath.Join(root, "a")))))
	testutil.RequireNoError(t, os.Mkdir(getTempPath(root), 0o700))
	testutil.RequireNoError(t, os.Rename(filepath.Join(root, "bin"), filepath.Join(getTempPath(root), "bin")))
	replaceTree(t, root)
	testutil.ExpectEqual(t, "tree", describeTree(t, root), expected)
}

func TestEntriesDoNotMoveThroughASymlinkAtTheTemporaryPath(t *testing.T) {
	root := createTree(t)
	testutil.WriteFile(t, filepath.Join(root, "../proxy/submodules.json"), "{}")
	testutil.RequireNoError(t, os.Symlink("../proxy", getTempPath(filepath.Join(root, "bin"))))
	expected := describeTree(t, root)
	if err := replaceDirectory(filepath.Join(root, "bin")); err == nil {
		t.Error("replaceDirectory returned no error")
	}
	testutil.ExpectEqual(t, "tree", describeTree(t, root), expected)
}

func TestTreeOfTheCurrentUserIsNotModified(t *testing.T) {
	file := filepath.Join(createTree(t), "a")
	original := testutil.Must(os.Stat(file))
	testutil.RequireNoError(t, Transfer(t.Context(), filepath.Dir(file)))
	testutil.ExpectEqual(t, "file is the original", os.SameFile(original, testutil.Must(os.Stat(file))), true)
}

func TestOnlyEntriesOfThePreviousOwnerAreTransferred(t *testing.T) {
	root := createTree(t)
	sidecarFile := filepath.Join(root, "bin/tool")
	if err := os.Lchown(sidecarFile, sidecarUser, -1); err != nil {
		t.Skipf("creating another user's files requires root: %v", err)
	}
	walkTree(t, root, func(path string, _ fs.FileInfo) {
		if path != sidecarFile {
			testutil.RequireNoError(t, os.Lchown(path, previousUser, -1))
		}
	})
	expected := describeTree(t, root)
	testutil.RequireNoError(t, Transfer(t.Context(), root))
	testutil.ExpectEqual(t, "tree", describeTree(t, root), expected)
	walkTree(t, root, func(path string, info fs.FileInfo) {
		expectedOwner := os.Geteuid()
		if path == sidecarFile {
			expectedOwner = sidecarUser
		}
		testutil.ExpectEqual(t, "owner of "+path, getOwner(info), expectedOwner)
	})
}
