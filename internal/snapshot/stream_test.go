package snapshot

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

var testManifest = Manifest{
	Path: "sub \"module\"/\xff", IsCloned: true, Base: strings.Repeat("a", 40), Commit: strings.Repeat("b", 40),
	ChangedPaths: []string{"100%\n"}, LFSPaths: []string{`a\b`},
}

func encodeTestStream(t testing.TB) []byte {
	var stream bytes.Buffer
	contentPath := t.TempDir() + "/content"
	testutil.WriteFile(t, contentPath, "content")
	w := testutil.Must(newWriter(&stream))
	testutil.Must(io.WriteString(testutil.Must(w.startPack(testManifest)), "PACK\r\n--"))
	testutil.RequireNoError(t, w.writeLFSObject(testutil.Must(gitlfs.ComputePointer(strings.NewReader("content"))), contentPath))
	testutil.RequireNoError(t, w.finishStream([]string{"left out"}))
	return stream.Bytes()
}

func readBodies(stream []byte) (manifest Manifest, bodies []string, err error) {
	err = Read(bytes.NewReader(stream), func(part Part) error {
		if part.Kind == PartManifest {
			manifest = part.Manifest
			return nil
		}
		body, err := io.ReadAll(part.Body)
		bodies = append(bodies, string(body))
		return err
	})
	return manifest, bodies, err
}

func TestTruncatedStreamIsAnErrorOrComplete(t *testing.T) {
	stream := encodeTestStream(t)
	for length := range len(stream) + 1 {
		manifest, bodies, err := readBodies(stream[:length])
		isComplete := reflect.DeepEqual(manifest, testManifest) && reflect.DeepEqual(bodies, []string{"PACK\r\n--", "content", "left out"})
		if err == nil && !isComplete || err != nil && (length == len(stream) || !errors.Is(err, errTruncated)) {
			t.Fatalf("%d of %d bytes: manifest = %+v, bodies = %q, error = %v", length, len(stream), manifest, bodies, err)
		}
	}
}

func FuzzReadValidatesObjectIDs(f *testing.F) {
	f.Add(encodeTestStream(f))
	f.Fuzz(func(t *testing.T, stream []byte) {
		_ = Read(bytes.NewReader(stream), func(part Part) error {
			ids := part.Manifest.Base + part.Manifest.Commit + part.Pointer.OID
			if strings.Trim(ids, "0123456789abcdef") != "" || part.Kind == PartLFSObject && len(part.Pointer.OID) != 64 {
				t.Errorf("accepted %+v", part)
			}
			return nil
		})
	})
}
