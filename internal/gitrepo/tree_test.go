package gitrepo

import (
	"strings"
	"testing"
)

func FuzzRawDiffKeepsEveryPath(f *testing.F) {
	f.Add(":100644 000000 a 0 D\x00a \"b\"\n\xff\x00:000000 160000 0 c A\x00sub\x00")
	f.Add(":100644\x00")
	f.Fuzz(func(t *testing.T, output string) {
		changes, err := parseRawDiff(output)
		if err != nil {
			return
		}
		records := SplitNUL(output)
		for i, change := range changes {
			if len(records) != 2*len(changes) || change.Path != records[2*i+1] || strings.Contains(change.Old.Mode, " ") {
				t.Errorf("%q was parsed as %+v", output, changes)
			}
		}
	})
}
