package textdecode

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestDecodeFollowsByteOrderMark(t *testing.T) {
	for input, expected := range map[string]string{
		"":                      "",
		"a":                     "a",
		"key\r\n":               "key\r\n",
		"\xef\xbb\xbfkey":       "key",
		"\xef\xbb\xbf":          "",
		"\xff\xfek\x00\xe9\x00": "ké",
		"\xfe\xff\x00k\x00\xe9": "ké",
		"\xff\xfek\x00e":        "k\uFFFD",
		"not \xff UTF-8":        "not \xff UTF-8",
	} {
		testutil.ExpectEqual(t, "Decode", Decode(input), expected)
		streamed := testutil.Must(io.ReadAll(NewReader(iotest.OneByteReader(strings.NewReader(input)))))
		testutil.ExpectEqual(t, "NewReader", string(streamed), expected)
	}
}
