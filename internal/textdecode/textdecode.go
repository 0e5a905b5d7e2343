// Package textdecode decodes text that users saved with an editor or a shell
// redirection, such as a token, a key or a settings file.
package textdecode

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8 without a byte order mark. Data that starts with
// a UTF-16 byte order mark is transcoded; data with no mark is unchanged.
func Decode[T ~string | ~[]byte](data T) T {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), []byte(data)) // Invalid UTF-16 yields U+FFFD, never an error.
	return T(decoded)
}

// NewReader applies Decode to a stream.
func NewReader(source io.Reader) io.Reader {
	return transform.NewReader(source, unicode.BOMOverride(transform.Nop))
}
