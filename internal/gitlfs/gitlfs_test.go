package gitlfs

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestPointerEqualsThatOfGitLFS(t *testing.T) {
	path := t.TempDir() + "/file"
	testutil.WriteFile(t, path, "content\x00")
	expected := testutil.Must(exec.Command("git-lfs", "pointer", "--file", path).Output())
	pointer := testutil.Must(ComputePointer(strings.NewReader("content\x00")))
	testutil.ExpectEqual(t, "pointer", string(pointer.Encode()), string(expected))
	parsed, _ := ParsePointer(bytes.ReplaceAll(expected, []byte("\n"), []byte("\r\n")))
	testutil.ExpectEqual(t, "pointer with CRLF", parsed, pointer)
}

func TestStoreRejectsContentThatDoesNotMatch(t *testing.T) {
	store, pointer := Store{Dir: t.TempDir()}, testutil.Must(ComputePointer(strings.NewReader("content")))
	for _, content := range []string{"", "CONTENT", "content and more"} {
		err := store.AddObject(pointer, strings.NewReader(content))
		if _, exists := store.GetObjectPath(pointer); err == nil || exists {
			t.Errorf("%q: error = %v, exists = %v", content, err, exists)
		}
	}
	testutil.RequireNoError(t, store.AddObject(pointer, strings.NewReader("content")))
	path, _ := store.GetObjectPath(pointer)
	testutil.ExpectEqual(t, "object", string(testutil.Must(os.ReadFile(path))), "content")
}

func FuzzParsedPointerRoundTrips(f *testing.F) {
	f.Add(Pointer{OID: strings.Repeat("a", 64), Size: 12}.Encode())
	f.Fuzz(func(t *testing.T, text []byte) {
		pointer, ok := ParsePointer(text)
		if !ok {
			return
		}
		if reparsed, _ := ParsePointer(pointer.Encode()); reparsed != pointer || len(pointer.OID) != 64 || !HasPointerPrefix(text) {
			t.Errorf("%q was parsed as %+v, and then as %+v", text, pointer, reparsed)
		}
	})
}
