package files

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/text"
)

// Read returns a text file, or a window of it.
func (t *Tree) Read(ctx context.Context, p *wire.ReadFileParams) (*wire.File, error) {
	maxBytes, maxBytesErr := validateRange("maxBytes", p.MaxBytes, wire.MaxReadBytes, wire.MaxReadBytes)
	line, lineErr := validateRange("line", p.Line, 1, math.MaxInt)
	limit, limitErr := validateRange("limit", p.Limit, 0, wire.MaxReadLines)
	if err := errors.Join(maxBytesErr, lineErr, limitErr); err != nil {
		return nil, err
	}
	if p.Line != nil && p.Cursor != "" {
		return nil, newInvalidError("line and cursor are mutually exclusive")
	}
	var result *wire.File
	err := t.withOpenFile(p.Path, func(f *File) (err error) {
		large := f.info.Size() > wire.MaxReadBytes
		if large && p.MaxBytes == nil && p.Line == nil && p.Limit == nil && p.Cursor == "" {
			return newTooLargeError(f.name, f.info.Size(), wire.MaxReadBytes).With("hint", "read a window with limit, then follow nextCursor")
		}
		window := text.Window{Skip: line - 1, Limit: limit, MaxBytes: maxBytes, WholeLines: large || p.Cursor != ""}
		if result, err = f.readPage(ctx, window, p.Cursor, p.Encoding); err == nil {
			result.MatchedIgnore = findIgnoreMatch(f.root, f.name)
		}
		return err
	})
	return result, err
}

// ReadWindow is Read with an explicit window, which is not subject to the API's limits.
func (t *Tree) ReadWindow(ctx context.Context, path string, window text.Window) (result *wire.File, err error) {
	err = t.withOpenFile(path, func(f *File) error {
		result, err = f.readPage(ctx, window, "", "")
		return err
	})
	return result, err
}

// readPage returns a window of the file, which starts at cursor if that is set. A file of at most
// wire.MaxWriteBytes is decoded in memory; a larger file is read in place as UTF-8.
func (f *File) readPage(ctx context.Context, window text.Window, cursor, encoding string) (*wire.File, error) {
	result := &wire.File{Kind: "file", Path: f.name}
	var source *io.SectionReader
	if size := f.info.Size(); size <= wire.MaxWriteBytes {
		raw, err := f.ReadBytes(wire.MaxWriteBytes)
		if err != nil {
			return nil, err
		}
		content, format, err := text.Decode(raw, encoding)
		if err != nil {
			return nil, err
		}
		result.TextInfo = buildTextInfo(raw, content, format)
		result.OriginalLineCount = new(strings.Count(content, "\n") + 1)
		if cursor == "" && window.Covers(len(content)) {
			result.Content, result.ReturnedBytes = content, len(content)
			return result, nil
		}
		source = io.NewSectionReader(strings.NewReader(content), 0, int64(len(content)))
	} else {
		head, err := f.readAt(0, 8<<10)
		if err != nil {
			return nil, err
		}
		if text.CanonicalizeName(encoding) != text.UTF8 {
			return nil, newTooLargeError(f.name, size, wire.MaxWriteBytes).With("hint", "a larger file can be read as UTF-8 or as bytes")
		}
		rest, bom := strings.CutPrefix(string(head), text.BOM)
		if strings.ContainsRune(rest, 0) {
			return nil, text.ErrBinary
		}
		result.TextInfo = wire.TextInfo{SizeBytes: size, Encoding: text.UTF8, BOM: bom, LineEnding: detectLineEnding(rest)}
		start := int64(len(head) - len(rest))
		source = io.NewSectionReader(f.file, start, size-start)
	}

	var err error
	if cursor != "" {
		if window.From, err = f.resolveCursor(source, cursor); err != nil {
			return nil, err
		}
	}
	page, err := window.Read(ctx, source)
	if err != nil {
		return nil, err
	}
	if !utf8.ValidString(page.Content) {
		return nil, text.ErrBinary
	}
	more := page.NextOffset < source.Size()
	result.Content, result.ReturnedBytes = page.Content, len(page.Content)
	result.HasMore, result.Truncated = more || page.EndsMidLine, more || page.EndsMidLine
	if more && (window.WholeLines || !page.EndsMidLine) {
		cursor, err = buildCursor(source, page.NextOffset)
		result.NextCursor = &cursor
	}
	return result, err
}

func buildTextInfo(raw []byte, content string, format text.Format) wire.TextInfo {
	return wire.TextInfo{
		SizeBytes: int64(len(raw)), Hash: computeHash(raw),
		Encoding: text.CanonicalizeName(format.Encoding), BOM: format.BOM, LineEnding: detectLineEnding(content),
	}
}

func detectLineEnding(content string) string {
	if strings.Contains(content, "\r\n") {
		return wire.LineEndingCRLF
	}
	return wire.LineEndingLF
}

const hashPrefix = "sha256:"

func computeHash(raw []byte) string {
	sum := sha256.Sum256(raw)
	return hashPrefix + hex.EncodeToString(sum[:])
}

// ReadBytes returns a range of any file.
func (t *Tree) ReadBytes(_ context.Context, p *wire.ReadFileBytesParams) (*wire.FileBytes, error) {
	maxBytes, err := validateRange("maxBytes", p.MaxBytes, wire.DefaultReadBytes, wire.MaxReadBytes)
	if err != nil {
		return nil, err
	}
	if p.Offset < 0 {
		return nil, newInvalidError("offset must not be negative").With("field", "offset")
	}
	var result *wire.FileBytes
	err = t.withOpenFile(p.Path, func(f *File) error {
		size := f.info.Size()
		raw, err := f.readAt(p.Offset, int(max(0, min(size-p.Offset, int64(maxBytes)))))
		result = &wire.FileBytes{
			Kind: "file_bytes", Path: f.name, Offset: p.Offset, SizeBytes: size,
			ReturnedBytes: len(raw), Truncated: int64(len(raw)) < size, Content: raw,
		}
		if !result.Truncated {
			result.Hash = computeHash(raw)
		}
		return err
	})
	return result, err
}

// Stat describes the file that p.Path resolves to.
func (t *Tree) Stat(_ context.Context, p *wire.PathParams) (result *wire.FileStat, err error) {
	err = t.withResolvedPath(p.Path, func(root *os.Root, name string) error {
		info, err := root.Stat(name)
		if err == nil {
			result = &wire.FileStat{
				Kind: "stat", Path: name, Type: getEntryType(info.Mode()),
				SizeBytes: info.Size(), ModifiedMs: float64(info.ModTime().UnixMicro()) / 1000,
			}
		}
		return err
	})
	return result, err
}

func getEntryType(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return wire.EntryFile
	case fs.ModeDir:
		return wire.EntryDirectory
	case fs.ModeSymlink:
		return wire.EntrySymlink
	}
	return wire.EntryOther
}
