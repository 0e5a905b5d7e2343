package files_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/files"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

type fixture struct {
	*files.Tree
	t   testing.TB
	dir string
}

// newTree creates a tree with the files in content. A value that starts with "-> " creates a symlink.
func newTree(t testing.TB, content map[string]string) fixture {
	f := fixture{t: t, dir: filepath.Join(t.TempDir(), "tree")}
	testutil.RequireNoError(t, os.Mkdir(f.dir, 0o755))
	for name, text := range content {
		f.writeFile(name, text)
	}
	var err error
	f.Tree, err = files.New(f.dir)
	testutil.RequireNoError(t, err)
	return f
}

func (f fixture) writeFile(name, text string) {
	path := filepath.Join(f.dir, name)
	testutil.RequireNoError(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	if target, isLink := strings.CutPrefix(text, "-> "); isLink {
		testutil.RequireNoError(f.t, os.Symlink(target, path))
	} else {
		testutil.RequireNoError(f.t, os.WriteFile(path, []byte(text), 0o644))
	}
}

func (f fixture) readStored(name string) string {
	raw, err := os.ReadFile(filepath.Join(f.dir, name))
	testutil.RequireNoError(f.t, err)
	return string(raw)
}

func (f fixture) readFile(p wire.ReadFileParams) *wire.File {
	f.t.Helper()
	file, err := f.Read(f.t.Context(), &p)
	testutil.RequireNoError(f.t, err)
	return file
}

func expectErrorCode(t *testing.T, label string, err error, code string) {
	t.Helper()
	if !wire.HasCode(err, code) || wire.AsError(err).Details["errorKind"] != code {
		t.Errorf("%s: actual %#v, expected %s", label, err, code)
	}
}

var anyHash = "sha256:" + strings.Repeat("0", 64)

func TestNoOperationEscapesTheRootDirectory(t *testing.T) {
	f := newTree(t, map[string]string{"../outside/secret": "x", "up": "-> ../outside", "dangling": "-> ../outside/new", "loop": "-> loop", "indirect-loop": "-> missing/../indirect-loop"})
	outside := filepath.Join(f.dir, "../outside")
	f.writeFile("absolute", "-> "+outside+"/secret")
	for path, code := range map[string]string{
		"../outside/secret": wire.CodePathOutside, outside: wire.CodePathOutside, f.dir + "2/x": wire.CodePathOutside,
		"up/secret": wire.CodeSymlinkEscape, "up/new/file": wire.CodeSymlinkEscape, "absolute": wire.CodeSymlinkEscape,
		"dangling": wire.CodeSymlinkEscape, "loop": wire.CodeSymlinkEscape, "indirect-loop": wire.CodeSymlinkEscape, "a\x00b": wire.CodeParseError,
	} {
		ctx := t.Context()
		for name, err := range map[string]error{
			"read":  testutil.GetError(f.Read(ctx, &wire.ReadFileParams{Path: path})),
			"bytes": testutil.GetError(f.ReadBytes(ctx, &wire.ReadFileBytesParams{Path: path})),
			"stat":  testutil.GetError(f.Stat(ctx, &wire.PathParams{Path: path})),
			"list":  testutil.GetError(f.List(ctx, &wire.ListParams{Path: path})),
			"glob":  testutil.GetError(f.Glob(ctx, &wire.GlobParams{Pattern: "*", Cwd: path})),
			"write": testutil.GetError(f.Write(ctx, &wire.WriteFileParams{Path: path, Mode: wire.WriteCreate, Content: new("y")})),
			"edit":  testutil.GetError(f.Edit(ctx, &wire.EditFileParams{Path: path, OldText: "x", NewText: new("y"), ExpectedHash: anyHash})),
		} {
			expectErrorCode(t, name+" "+path, err, code)
		}
	}
	if found, err := f.Glob(t.Context(), &wire.GlobParams{Pattern: "{up/*,**/secret}"}); err != nil || found.Count != 0 {
		t.Errorf("glob through a link: %v, %v", found, err)
	}
	if entries, _ := os.ReadDir(outside); len(entries) != 1 {
		t.Errorf("outside holds %v", entries)
	}
}

func TestSymlinksInsideTreeAreFollowedAndSurviveWrite(t *testing.T) {
	f := newTree(t, map[string]string{"docs/real.md": "one"})
	f.writeFile("link.md", "-> "+filepath.Join(f.dir, "docs/real.md"))
	file := f.readFile(wire.ReadFileParams{Path: filepath.Join(f.dir, "link.md")})
	testutil.RequireNoError(t, testutil.GetError(f.Write(t.Context(), &wire.WriteFileParams{Path: "link.md", Mode: wire.WriteReplace, Content: new("two"), ExpectedHash: file.Hash})))
	if _, err := os.Readlink(filepath.Join(f.dir, "link.md")); err != nil || file.Path != "docs/real.md" || f.readStored("docs/real.md") != "two" {
		t.Errorf("link: %v, path %s, target %q", err, file.Path, f.readStored("docs/real.md"))
	}
}

func TestWriteAndEditPreserveModeBOMEncodingAndLineEndings(t *testing.T) {
	for name, tc := range map[string]struct{ before, after, encoding string }{
		"plain":    {"a\nb\n", "é\nc\n", ""},
		"CRLF":     {"a\r\nb\r\n", "é\r\nc\r\n", ""},
		"BOM":      {"\uFEFFa\r\nb\r\n", "\uFEFFé\r\nc\r\n", ""},
		"UTF-16LE": {"\xff\xfea\x00\n\x00b\x00\n\x00", "\xff\xfe\xe9\x00\n\x00c\x00\n\x00", ""},
		"UTF-32BE": {"\x00\x00\xfe\xff\x00\x00\x00a\x00\x00\x00\n\x00\x00\x00b\x00\x00\x00\n", "\x00\x00\xfe\xff\x00\x00\x00\xe9\x00\x00\x00\n\x00\x00\x00c\x00\x00\x00\n", ""},
		"Latin-1":  {"a\nb\n", "\xe9\nc\n", "ISO-8859-1"},
	} {
		f := newTree(t, map[string]string{"written": tc.before, "edited": tc.before})
		testutil.RequireNoError(t, os.Chmod(filepath.Join(f.dir, "written"), 0o777))
		hash := f.readFile(wire.ReadFileParams{Path: "written"}).Hash
		written, err := f.Write(t.Context(), &wire.WriteFileParams{Path: "written", Mode: wire.WriteReplace, Content: new("é\nc\n"), ExpectedHash: hash, Encoding: tc.encoding})
		testutil.RequireNoError(t, err)
		testutil.RequireNoError(t, testutil.GetError(f.Edit(t.Context(), &wire.EditFileParams{Path: "edited", OldText: "a\nb", NewText: new("é\nc"), ExpectedHash: hash, Encoding: tc.encoding})))
		if f.readStored("written") != tc.after || f.readStored("edited") != tc.after {
			t.Errorf("%s: wrote %q, edited to %q, expected %q", name, f.readStored("written"), f.readStored("edited"), tc.after)
		}
		if read := f.readFile(wire.ReadFileParams{Path: "written", Encoding: tc.encoding}); read.TextInfo != written.TextInfo {
			t.Errorf("%s: read returned %+v, write returned %+v", name, read.TextInfo, written.TextInfo)
		}
		if info, _ := os.Stat(filepath.Join(f.dir, "written")); info.Mode() != 0o777 {
			t.Errorf("%s: mode %v", name, info.Mode())
		}
	}
}

func TestLegacyEncodingsAreReadAndEditedWithoutChangingOtherBytes(t *testing.T) {
	for _, tc := range []struct{ encoding, stored, text string }{
		{"GB2312", "\xbc\xdb\xb8\xf1", "价格"},
		{"Windows-31J", "\x8d\x82\x8b\xb4", "高橋"},
		{"Shift_JIS", "\xfb\xfc\x8b\xb4\xfa\xb1", "髙橋﨑"}, // Windows' codes; the encoder prefers 0xEEE0 and 0xED95.
		{"ISO-2022-JP", "\x1b$B9b66\x1b(B", "高橋"},
		{"IBM437", "\x82", "é"},
	} {
		f := newTree(t, map[string]string{"f": tc.stored + "old" + tc.stored})
		file := f.readFile(wire.ReadFileParams{Path: "f", Encoding: tc.encoding})
		testutil.ExpectEqual(t, tc.encoding+" content", file.Content, tc.text+"old"+tc.text)
		_, err := f.Edit(t.Context(), &wire.EditFileParams{Path: "f", OldText: "old", NewText: new("newer"), ExpectedHash: file.Hash, Encoding: tc.encoding})
		testutil.RequireNoError(t, err)
		testutil.ExpectEqual(t, tc.encoding+" bytes", f.readStored("f"), tc.stored+"newer"+tc.stored)
	}
	f := newTree(t, map[string]string{"f": "\x8d"})
	_, err := f.Read(t.Context(), &wire.ReadFileParams{Path: "f", Encoding: "Shift_JIS"})
	expectErrorCode(t, "truncated character", err, wire.CodeBinaryFile)
}

func TestEditPreservesMixedLineEndings(t *testing.T) {
	f := newTree(t, map[string]string{"f": "a\r\nb\nc\r\n"})
	testutil.RequireNoError(t, testutil.GetError(f.Edit(t.Context(), &wire.EditFileParams{Path: "f", OldText: "b", NewText: new(""), ExpectedHash: f.readFile(wire.ReadFileParams{Path: "f"}).Hash})))
	if actual := f.readStored("f"); actual != "a\r\n\nc\r\n" {
		t.Errorf("actual %q", actual)
	}
}

func TestRejectionsNameTheirCauseAndChangeNothing(t *testing.T) {
	f := newTree(t, map[string]string{"f": "aaa", "dir/x": "", "binary": "a\x00b", "latin": "caf\xe9", "big": strings.Repeat("x\n", wire.MaxReadBytes)})
	testutil.RequireNoError(t, syscall.Mkfifo(filepath.Join(f.dir, "pipe"), 0o600))
	ctx, hash := t.Context(), f.readFile(wire.ReadFileParams{Path: "f"}).Hash
	read := func(p wire.ReadFileParams) error { return testutil.GetError(f.Read(ctx, &p)) }
	write := func(path, mode, hash, content, encoding string) error {
		return testutil.GetError(f.Write(ctx, &wire.WriteFileParams{Path: path, Mode: mode, ExpectedHash: hash, Content: &content, Encoding: encoding}))
	}
	edit := func(old string) error {
		return testutil.GetError(f.Edit(ctx, &wire.EditFileParams{Path: "f", OldText: old, NewText: new(""), ExpectedHash: hash}))
	}
	for code, errs := range map[string][]error{
		wire.CodePathNotFound:  {read(wire.ReadFileParams{Path: "no/such"}), write("none", wire.WriteReplace, hash, "", "")},
		wire.CodeBinaryFile:    {read(wire.ReadFileParams{Path: "binary"}), read(wire.ReadFileParams{Path: "latin"})},
		wire.CodeFileTooLarge:  {read(wire.ReadFileParams{Path: "big"}), write("new", wire.WriteCreate, "", strings.Repeat("x", wire.MaxWriteBytes+1), "")},
		wire.CodeFileExists:    {write("f", wire.WriteCreate, "", "", "")},
		wire.CodeHashMismatch:  {write("f", wire.WriteReplace, anyHash, "", ""), read(wire.ReadFileParams{Path: "f", Cursor: "1.1-0"})},
		wire.CodeTextNotFound:  {edit("b")},
		wire.CodeAmbiguousText: {edit("aa")},
		wire.CodeParseError: {
			read(wire.ReadFileParams{Path: "dir"}), read(wire.ReadFileParams{Path: "pipe"}), read(wire.ReadFileParams{Path: "f/x"}),
			read(wire.ReadFileParams{Path: "f", Line: new(0)}), read(wire.ReadFileParams{Path: "f", Cursor: "?"}),
			write("f", "append", hash, "", ""), write("f", wire.WriteReplace, "", "", ""), write("dir", wire.WriteCreate, "", "", ""),
			write("f", wire.WriteReplace, hash, "中", "iso-8859-1"), write("new", wire.WriteCreate, "", "", "klingon"),
			testutil.GetError(f.List(ctx, &wire.ListParams{Path: "f"})), testutil.GetError(f.List(ctx, &wire.ListParams{Path: "pipe"})),
		},
	} {
		for i, err := range errs {
			expectErrorCode(t, fmt.Sprint("case ", i), err, code)
		}
	}
	if entries, _ := os.ReadDir(f.dir); len(entries) != 6 || f.readStored("f") != "aaa" {
		t.Errorf("left %v, and %q in f", entries, f.readStored("f"))
	}
}

func TestOnlyOneConcurrentWriterPerHashSucceeds(t *testing.T) {
	f := newTree(t, map[string]string{"f": "start"})
	hash := f.readFile(wire.ReadFileParams{Path: "f"}).Hash
	var wins atomic.Int32
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			if testutil.GetError(f.Write(t.Context(), &wire.WriteFileParams{Path: "f", Mode: wire.WriteReplace, Content: new(fmt.Sprint(i)), ExpectedHash: hash})) == nil {
				wins.Add(1)
			}
		})
	}
	if writers.Wait(); wins.Load() != 1 {
		t.Errorf("%d writers succeeded", wins.Load())
	}
}

func TestUpdateFailsAfterConcurrentExternalWrite(t *testing.T) {
	f := newTree(t, map[string]string{"f": "start"})
	err := f.Update("f", func(*files.File) ([]byte, error) {
		f.writeFile("f", "from the shell")
		return []byte("ours"), nil
	})
	expectErrorCode(t, "update", err, wire.CodeHashMismatch)
	if entries, _ := os.ReadDir(f.dir); len(entries) != 1 || f.readStored("f") != "from the shell" {
		t.Errorf("left %v, and %q in f", entries, f.readStored("f"))
	}
}

func TestPagesConcatenateToFileContent(t *testing.T) {
	for _, lines := range []int{3, 30_000, 400_000} { // One page; decoded in memory; read in place.
		var content strings.Builder
		for i := range lines {
			fmt.Fprintf(&content, "línea %d 文\r\n", i)
		}
		f := newTree(t, map[string]string{"f": "\uFEFF" + content.String()})
		page := f.readFile(wire.ReadFileParams{Path: "f", Line: new(1)})
		pages := []string{page.Content}
		for page.NextCursor != nil {
			page = f.readFile(wire.ReadFileParams{Path: "f", Cursor: *page.NextCursor})
			pages = append(pages, page.Content)
		}
		if strings.Join(pages, "\n") != content.String() || page.HasMore || !page.BOM || page.LineEnding != wire.LineEndingCRLF {
			t.Errorf("%d lines: %d pages differ from the file; the last is %+v", lines, len(pages), page.TextInfo)
		}
		if actual := f.readFile(wire.ReadFileParams{Path: "f", Line: new(lines - 1), Limit: new(1)}); actual.Content != fmt.Sprintf("línea %d 文\r", lines-2) || !actual.HasMore {
			t.Errorf("%d lines: the second to last line is %q", lines, actual.Content)
		}
		if actual := f.readFile(wire.ReadFileParams{Path: "f", MaxBytes: new(2)}); actual.Content != "l" || !actual.Truncated {
			t.Errorf("%d lines: two bytes give %q", lines, actual.Content)
		}
	}
}

func TestReadBytesReturnsHashOnlyForCompleteFile(t *testing.T) {
	f := newTree(t, map[string]string{"f": "\x00\x01\x02"})
	for offset, expected := range map[int64]string{0: "\x00\x01\x02", 2: "\x02", 9: ""} {
		actual, err := f.ReadBytes(t.Context(), &wire.ReadFileBytesParams{Path: "f", Offset: offset})
		if err != nil || string(actual.Content) != expected || (actual.Hash != "") != (offset == 0) {
			t.Errorf("from %d: %+v, %v", offset, actual, err)
		}
	}
}

func BenchmarkRead20KB(b *testing.B) {
	f := newTree(b, map[string]string{"src/pkg/f.go": strings.Repeat("\tif err := do(\"it\"); err != nil {\n", 600), ".gitignore": buildTypicalRules()})
	for b.Loop() {
		f.readFile(wire.ReadFileParams{Path: "src/pkg/f.go"})
	}
}
