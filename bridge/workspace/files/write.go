package files

import (
	"context"
	"crypto/sha256"
	"os"
	"path/filepath"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/text"
)

// Write creates a text file, or replaces one that has not changed since it was read.
func (t *Tree) Write(_ context.Context, p *wire.WriteFileParams) (*wire.FileWritten, error) {
	if err := validateWriteParams(p); err != nil {
		return nil, err
	}
	result := &wire.FileWritten{Kind: "file_write", Mode: p.Mode, Created: p.Mode == wire.WriteCreate}
	err := t.updateFile(p.Path, 0o666, func(root *os.Root, name string, old *File) (raw []byte, err error) {
		var format text.Format
		if !result.Created {
			if raw, err = old.readIfHashMatches(p.ExpectedHash); err != nil {
				return nil, err
			}
			if _, format, err = text.Decode(raw, p.Encoding); err != nil && p.Encoding == "" {
				return nil, err
			}
		} else if old != nil {
			return nil, newFileError(wire.CodeFileExists, "%s already exists", name)
		}
		content := *p.Content
		if p.Encoding != "" {
			format.Encoding = p.Encoding
		}
		if p.BOM != nil {
			format.BOM = *p.BOM
		}
		if p.LineEnding != "" {
			content, format.CRLF = text.ConvertToLF(content), p.LineEnding == wire.LineEndingCRLF
		}
		result.Path = name
		if raw, err = format.Encode(content); err != nil {
			return nil, err
		}
		result.TextInfo, err = describeNewContent(root, name, raw, format.Encoding)
		return raw, err
	})
	return result, err
}

func validateWriteParams(p *wire.WriteFileParams) error {
	switch {
	case p.Mode != wire.WriteCreate && p.Mode != wire.WriteReplace:
		return newInvalidError(`mode must be "create" or "replace"`).With("field", "mode")
	case p.LineEnding != "" && p.LineEnding != wire.LineEndingLF && p.LineEnding != wire.LineEndingCRLF:
		return newInvalidError(`lineEnding must be "lf" or "crlf"`).With("field", "lineEnding")
	case len(*p.Content) > wire.MaxWriteBytes:
		return newTooLargeError("content", int64(len(*p.Content)), wire.MaxWriteBytes)
	case p.Mode == wire.WriteReplace:
		return validateHash(p.ExpectedHash)
	}
	return nil
}

func validateHash(hash string) error {
	digits, found := strings.CutPrefix(hash, hashPrefix)
	if !found || len(digits) != 2*sha256.Size || strings.Trim(digits, "0123456789abcdef") != "" {
		return newInvalidError("expectedHash must be the hash that a read returned: %s and 64 hex digits", hashPrefix).With("field", "expectedHash")
	}
	return nil
}

// Edit replaces the only occurrence of p.OldText in a file whose hash is p.ExpectedHash.
func (t *Tree) Edit(_ context.Context, p *wire.EditFileParams) (*wire.FileEdited, error) {
	if err := validateHash(p.ExpectedHash); err != nil {
		return nil, err
	}
	result := &wire.FileEdited{Kind: "file_edit", Replacements: 1}
	err := t.updateFile(p.Path, 0o666, func(root *os.Root, name string, old *File) ([]byte, error) {
		raw, err := old.readIfHashMatches(p.ExpectedHash)
		if err != nil {
			return nil, err
		}
		content, format, err := text.Decode(raw, p.Encoding)
		if err != nil {
			return nil, err
		}
		oldText := format.ConvertLineEndings(p.OldText)
		index := strings.Index(content, oldText)
		if index < 0 {
			return nil, newFileError(wire.CodeTextNotFound, "oldText is not in %s", name)
		}
		if strings.Contains(content[index+1:], oldText) {
			return nil, newFileError(wire.CodeAmbiguousText, "oldText is in %s more than once", name).
				With("hint", "include more surrounding text in oldText")
		}
		result.Path = name
		if raw, err = format.Replace(raw, content, index, index+len(oldText), *p.NewText); err != nil {
			return nil, err
		}
		result.TextInfo, err = describeNewContent(root, name, raw, format.Encoding)
		return raw, err
	})
	return result, err
}

// readIfHashMatches returns the file's content, or an error if the file is nil or its hash is not
// expectedHash.
func (f *File) readIfHashMatches(expectedHash string) ([]byte, error) {
	if f == nil {
		return nil, os.ErrNotExist
	}
	raw, err := f.ReadBytes(wire.MaxWriteBytes)
	if err == nil && computeHash(raw) != expectedHash {
		return nil, newChangedError(f.name)
	}
	return raw, err
}

// describeNewContent checks the size of raw, and describes the file name as a read after the write would.
func describeNewContent(root *os.Root, name string, raw []byte, encoding string) (wire.TextInfo, error) {
	if len(raw) > wire.MaxWriteBytes {
		return wire.TextInfo{}, newTooLargeError("the new "+name, int64(len(raw)), wire.MaxWriteBytes)
	}
	content, format, _ := text.Decode(raw, encoding) // A client may write text that a read rejects as binary.
	info := buildTextInfo(raw, content, format)
	err := root.MkdirAll(filepath.Dir(name), 0o777) // findIgnoreMatch opens the parent directories.
	info.MatchedIgnore = findIgnoreMatch(root, name)
	return info, err
}
