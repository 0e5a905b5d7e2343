// Package gitlfs implements the pointer format and the local object store of
// Git LFS, so that LFS files can be handled whether or not git-lfs is installed.
package gitlfs

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

// MaxPointerBytes is the size below which the specification requires a pointer to stay.
const MaxPointerBytes = 1024

const versionLine = "version https://git-lfs.github.com/spec/v1"

// pointerPattern also accepts CRLF, which git writes if the path lacks the attribute -text.
var pointerPattern = lazyregexp.New(`\A` + regexp.QuoteMeta(versionLine) + `\r?\noid sha256:([0-9a-f]{64})\r?\nsize ([0-9]{1,18})\s*\z`)

// Pointer identifies the content of an LFS file.
type Pointer struct {
	// OID is the SHA-256 of the content, in lowercase hexadecimal.
	OID  string
	Size int64
}

// ParsePointer rejects a pointer with extensions, whose OID is not that of the file's content.
func ParsePointer(text []byte) (pointer Pointer, ok bool) {
	if len(text) >= MaxPointerBytes {
		return Pointer{}, false
	}
	match := pointerPattern().FindSubmatch(text)
	if match == nil {
		return Pointer{}, false
	}
	size, err := strconv.ParseInt(string(match[2]), 10, 64)
	return Pointer{OID: string(match[1]), Size: size}, err == nil
}

// HasPointerPrefix reports whether text is a pointer, or was one before it was edited.
func HasPointerPrefix(text []byte) bool { return bytes.HasPrefix(text, []byte(versionLine)) }

// ComputePointer reads content to its end, and returns its pointer.
func ComputePointer(content io.Reader) (Pointer, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, content)
	return Pointer{OID: hex.EncodeToString(hash.Sum(nil)), Size: size}, err
}

// Encode returns the canonical text of p, which git stores instead of the content.
func (p Pointer) Encode() []byte {
	return fmt.Appendf(nil, "%s\noid sha256:%s\nsize %d\n", versionLine, p.OID, p.Size)
}
