package gitrepo

import (
	"slices"
	"testing"
)

func FuzzParseStatus(f *testing.F) {
	f.Add(" M a\x00AD b\x00?? c\x00?? d/\x00!! e/\x00")
	f.Fuzz(func(t *testing.T, output string) {
		status, _ := parseStatus(output)
		paths := slices.Concat(status.Modified, status.Deleted, status.Untracked, status.Repositories, status.Ignored)
		if len(paths) > len(SplitNUL(output)) {
			t.Errorf("%q has more paths than records: %q", output, paths)
		}
	})
}
