package files_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestCursorSurvivesGrowthButNotARewrite(t *testing.T) {
	const original = "\uFEFFone\ntwo\nthree\n"
	f := newTree(t, map[string]string{"f": original})
	next := wire.ReadFileParams{Path: "f", Limit: new(1), Cursor: *f.readFile(wire.ReadFileParams{Path: "f", Limit: new(2)}).NextCursor}
	for _, appendedBytes := range []int{2, wire.MaxWriteBytes} { // Decoded in memory; read in place.
		f.writeFile("f", original+strings.Repeat("x\n", appendedBytes/2))
		testutil.ExpectEqual(t, "the next page", f.readFile(next).Content, "three")
	}
	for _, rewritten := range []string{"", "one\n", "One\ntwo\nthree\nfour\n"} {
		f.writeFile("f", rewritten)
		_, err := f.Read(t.Context(), &next)
		expectErrorCode(t, rewritten, err, wire.CodeHashMismatch)
	}
}

func TestListingPagesHoldEachEntryOnce(t *testing.T) {
	f := newTree(t, nil)
	var expected, actual []string
	for i := range wire.MaxListEntries + 2 {
		expected = append(expected, fmt.Sprintf("%04d é", i))
		f.writeFile(expected[i], "")
	}
	params := wire.ListParams{Path: "."}
	for _, isTruncated := range []bool{true, false} {
		page, err := f.List(t.Context(), &params)
		testutil.RequireNoError(t, err)
		testutil.ExpectEqual(t, "truncated", page.Truncated, isTruncated)
		for _, entry := range page.Entries {
			actual = append(actual, entry.Name)
		}
		params.Cursor = page.NextCursor
		testutil.RequireNoError(t, os.Remove(filepath.Join(f.dir, actual[len(actual)-1]))) // The cursor's own entry.
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("the pages hold %d names, expected %d in order", len(actual), len(expected))
	}
}

func FuzzCursorIsRejectedOrYieldsASuffix(f *testing.F) {
	const content = "one\ntwo\nthree\n"
	tree := newTree(f, map[string]string{"f": content})
	for _, seed := range []string{*tree.readFile(wire.ReadFileParams{Path: "f", Limit: new(1)}).NextCursor, "0-0", "0--1", "0-1y2p0ij32e8e7"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		page, err := tree.Read(t.Context(), &wire.ReadFileParams{Path: "f", Cursor: cursor})
		if err == nil && !strings.HasSuffix(content, page.Content) || err != nil && !wire.HasCode(err, wire.CodeParseError) && !wire.HasCode(err, wire.CodeHashMismatch) {
			t.Errorf("cursor %q: page %+v, error %v", cursor, page, err)
		}
	})
}
