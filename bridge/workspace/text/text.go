// Package text decodes and encodes workspace files, so that an edit preserves a file's encoding,
// byte order mark and line endings.
//
// The encoding comes from a byte order mark or from the caller, and defaults to UTF-8. It is never
// guessed.
package text

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode/utf32"
)

// UTF8 names the default encoding.
const UTF8 = "utf-8"

// BOM is the byte order mark, as text.
const BOM = "\uFEFF"

// ErrBinary reports bytes that are not valid text in the requested encoding.
var ErrBinary = errors.New("not text")

// ErrEncoding reports an encoding that is unknown or cannot represent the text.
var ErrEncoding = errors.New("unusable encoding")

// Format is how a text is stored. The zero value is plain UTF-8.
type Format struct {
	Encoding string
	BOM      bool
	// CRLF is true if every line ends in CR LF.
	CRLF bool
}

// byteOrderMarks is ordered so that no mark follows one of its prefixes.
var byteOrderMarks = [...]struct{ bytes, encoding string }{
	{BOM, UTF8},
	{"\xff\xfe\x00\x00", "utf-32le"}, {"\x00\x00\xfe\xff", "utf-32be"},
	{"\xff\xfe", "utf-16le"}, {"\xfe\xff", "utf-16be"},
}

// Decode returns the text of raw, without its byte order mark and with its line endings unchanged.
// name is the encoding to use if raw has no byte order mark.
func Decode(raw []byte, name string) (string, Format, error) {
	format := Format{Encoding: CanonicalizeName(name)}
	for _, mark := range byteOrderMarks {
		if rest, found := bytes.CutPrefix(raw, []byte(mark.bytes)); found {
			raw, format = rest, Format{Encoding: mark.encoding, BOM: true}
			break
		}
	}
	if format.Encoding != UTF8 {
		var err error
		if raw, err = transcodeToUTF8(raw, format.Encoding); err != nil {
			return "", format, err
		}
	}
	content := string(raw)
	if !IsValid(content) {
		return "", format, ErrBinary
	}
	crlf := strings.Count(content, "\r\n")
	format.CRLF = crlf > 0 && crlf == strings.Count(content, "\n")
	return content, format, nil
}

// transcodeToUTF8 converts raw from the named encoding to UTF-8. Decoders replace invalid bytes with
// U+FFFD, which a later write would store, so that is an error.
func transcodeToUTF8(raw []byte, name string) ([]byte, error) {
	codec, err := lookupEncoding(name)
	if err != nil {
		return nil, err
	}
	decoded, err := codec.NewDecoder().Bytes(raw)
	if err != nil {
		return nil, ErrBinary
	}
	if bytes.ContainsRune(decoded, utf8.RuneError) {
		if encoded, err := codec.NewEncoder().Bytes(decoded); err != nil || !bytes.Equal(encoded, raw) {
			return nil, ErrBinary
		}
	}
	return decoded, nil
}

// IsValid reports whether s is UTF-8 with no NUL near its start, which is git's test for text.
func IsValid(s string) bool {
	return strings.IndexByte(s[:min(len(s), 8000)], 0) < 0 && utf8.ValidString(s)
}

// Encode returns the bytes that store content in this format.
func (f Format) Encode(content string) ([]byte, error) {
	content = f.ConvertLineEndings(content)
	name := CanonicalizeName(f.Encoding)
	if f.BOM && strings.HasPrefix(name, "utf-") {
		content = BOM + strings.TrimPrefix(content, BOM)
	}
	if name == UTF8 {
		return []byte(content), nil
	}
	codec, err := lookupEncoding(name)
	if err != nil {
		return nil, err
	}
	raw, err := codec.NewEncoder().Bytes([]byte(content))
	if err != nil {
		return nil, fmt.Errorf("%w: the text contains a character that %s cannot represent", ErrEncoding, name)
	}
	return raw, nil
}

// Replace returns raw with the range from start to end of its decoded text replaced
// by replacement. content and f are the results of Decode(raw).
func (f Format) Replace(raw []byte, content string, start, end int, replacement string) ([]byte, error) {
	edited := f.ConvertLineEndings(content[:start] + replacement + content[end:])
	encoded, err := f.Encode(edited)
	if err != nil || strings.HasPrefix(f.Encoding, "utf-") {
		return encoded, err
	}
	// Shift_JIS and Big5 have two codes for some characters, so encoding the whole
	// text again could change bytes outside the range. Splice raw instead.
	codec, _ := lookupEncoding(f.Encoding) // Encode has validated the name and the replacement.
	inserted, _ := f.Encode(replacement)
	spliced := slices.Concat(raw[:findRawOffset(codec, raw, start)], inserted, raw[findRawOffset(codec, raw, end):])
	if decoded, err := codec.NewDecoder().Bytes(spliced); err != nil || string(decoded) != edited {
		return encoded, nil // A stateful encoding, such as ISO-2022-JP, cannot be spliced.
	}
	return spliced, nil
}

// findRawOffset returns the number of bytes of raw that decode to textOffset bytes of UTF-8.
func findRawOffset(codec encoding.Encoding, raw []byte, textOffset int) int {
	_, consumed, _ := codec.NewDecoder().Transform(make([]byte, textOffset), raw, true) // It stops when the output is full.
	return consumed
}

// ConvertLineEndings converts the line endings of s to CR LF if the format has CRLF set.
func (f Format) ConvertLineEndings(s string) string {
	if !f.CRLF {
		return s
	}
	return strings.ReplaceAll(ConvertToLF(s), "\n", "\r\n")
}

// ConvertToLF replaces each CR LF in s with LF.
func ConvertToLF(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }

// CanonicalizeName returns the name under which an encoding is reported.
func CanonicalizeName(name string) string {
	switch name = strings.ToLower(name); name {
	case "", "utf8", "ascii", "us-ascii":
		return UTF8
	}
	return name
}

// lookupEncoding accepts IANA names and WHATWG labels. Only IANA has the DOS and
// EBCDIC code pages and true ISO-8859-1; only WHATWG has GB2312 and Windows-31J.
func lookupEncoding(name string) (encoding.Encoding, error) {
	switch name { // Neither index has a codec for these two names.
	case "utf-32le":
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), nil
	case "utf-32be":
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), nil
	}
	if codec, _ := ianaindex.IANA.Encoding(name); codec != nil {
		return codec, nil
	}
	codec, err := htmlindex.Get(name)
	if err != nil || codec == encoding.Replacement {
		return nil, fmt.Errorf("%w: unknown encoding name %.60q", ErrEncoding, name)
	}
	return codec, nil
}
