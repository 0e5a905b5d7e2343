package filesync

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// blobID is the ID of the blob "a\n".
const blobID = "78981922613b2afb6025042ff6bd878ac1994e85"

func TestPayloadKeepsAnyFileName(t *testing.T) {
	change := gitrepo.Change{Path: "dir/caf\xe9 \"100%\"\n+\\", Old: Absent, New: gitrepo.Entry{Mode: gitrepo.ModeRegular, ID: blobID}}
	expected := Payload{Version: payloadVersion, Cursor: Cursor{Pending: []gitrepo.Change{change}}}
	var encoded bytes.Buffer
	testutil.RequireNoError(t, WritePayload(t.Context(), gitrepo.Repository{}, expected, &encoded))
	if actual, _, err := ReadPayload(&encoded); err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("payload = %+v, %v, expected %+v", actual, err, expected)
	}
}

func TestBlobMustMatchItsID(t *testing.T) {
	for input, isValid := range map[string]bool{"2\na\n\n": true, "2\nb\n\n": false, "2\na": false, "-1\n": false, "99999999999\n": false, blobID + " missing\n": false} {
		err := convertBlobs([]string{blobID}, bufio.NewReader(strings.NewReader(input)), io.Discard)
		testutil.ExpectEqual(t, "validity of "+input, err == nil, isValid)
	}
}

func FuzzReadPayload(f *testing.F) {
	f.Add(`{"version":1,"changes":[{"Path":"a%2Fb","Old":{"Mode":"000000","ID":"` + Absent.ID + `"},"New":{"Mode":"100644","ID":"` + blobID + `"}}]}` + "\n")
	f.Add("2\na\n\n")
	f.Fuzz(func(t *testing.T, content string) {
		_ = convertBlobs([]string{blobID}, bufio.NewReader(strings.NewReader(content)), io.Discard)
		var encoded bytes.Buffer
		compressor := gzip.NewWriter(&encoded)
		testutil.Must(io.WriteString(compressor, content))
		compressor.Close()
		payload, _, err := ReadPayload(&encoded)
		if err != nil {
			testutil.ExpectEqual(t, "error is ErrMalformedPayload", errors.Is(err, ErrMalformedPayload), true)
			return
		}
		for _, change := range payload.Changes {
			testutil.ExpectEqual(t, change.Path+" is local", filepath.IsLocal(change.Path), true)
		}
	})
}
