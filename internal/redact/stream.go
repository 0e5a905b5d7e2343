package redact

import (
	"bytes"
	"io"

	"golang.org/x/text/transform"
)

// MaxStreamSecretBytes is the longest secret that fits in the buffer of NewReader.
const MaxStreamSecretBytes = 4000

// NewReader returns a reader of source in which each byte of secret is
// overwritten with "*", so the length is unchanged. It buffers only a possible
// prefix of secret, so a complete server-sent event is never delayed.
// secret must have 1 to MaxStreamSecretBytes bytes.
func NewReader(source io.Reader, secret string) io.Reader {
	return transform.NewReader(source, redactor{secret: []byte(secret)})
}

type redactor struct {
	transform.NopResetter
	secret []byte
}

func (r redactor) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	for nSrc < len(src) {
		rest := src[nSrc:]
		var next []byte
		switch {
		case bytes.HasPrefix(rest, r.secret):
			next = bytes.Repeat([]byte("*"), len(r.secret))
		case !atEOF && bytes.HasPrefix(r.secret, rest):
			return nSrc, nSrc, transform.ErrShortSrc
		default:
			before, _, _ := bytes.Cut(rest[1:], r.secret[:1])
			next = rest[:1+len(before)]
		}
		if len(next) > len(dst)-nSrc {
			return nSrc, nSrc, transform.ErrShortDst
		}
		nSrc += copy(dst[nSrc:], next)
	}
	return nSrc, nSrc, nil
}
