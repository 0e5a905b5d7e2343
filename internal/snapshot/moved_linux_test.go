package snapshot

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

// waitForFileClockTick returns a time that is later than the birth of all existing files, and not later than that of any new file.
func waitForFileClockTick(t *testing.T) (tickTime time.Time) {
	readFileClock := func() time.Time {
		probePath := filepath.Join(t.TempDir(), "probe")
		testutil.WriteFile(t, probePath, "")
		birthTime, isKnown := readBirthTime(probePath)
		if !isKnown {
			t.Fatalf("the file system of %s records no birth time", probePath)
		}
		return birthTime
	}
	startTime := readFileClock()
	testutil.WaitUntil(t, "the file system's clock advances", func() bool {
		tickTime = readFileClock()
		return tickTime.After(startTime)
	})
	return tickTime
}

func TestOnlyCopyOfAnOmittedFileIsListedAsMoved(t *testing.T) {
	const setup = "mkdir d.log; echo 1 > d.log/x; echo 2 > x.log; seq 1 999 > big; tar -cf archive.log -C d.log x"
	for name, test := range map[string]struct{ script, expected string }{
		"ignored file":                 {"mv x.log x; echo new > new", "x"},
		"file in an ignored directory": {"mv d.log/x x; echo new > new", "x"},
		"compressed ignored file":      {"gzip x.log", "x.log.gz"},
		"compressed oversized file":    {"gzip big", "big.gz"},
		"recorded file":                {"mv a b", ""},
		"recorded file with an edit":   {"mv a b; echo >> b", ""},
		"copy":                         {"cp -p d.log/x x", ""},
		"extracted file":               {"tar -xf archive.log", ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newStoreFixture(t, StoreOptions{MaxFileBytes: 3000}, setup)
			before := *f.store.Latest()
			before.StartedAt = waitForFileClockTick(t).Add(fileTimeTolerance)
			testgit.RunScript(t, f.options.WorkTree, test.script)
			after := f.recordSnapshot()
			changes, _, err := f.store.Diff(t.Context(), &before, after)
			testutil.RequireNoError(t, err)
			testutil.ExpectEqual(t, "moved files", strings.Join(f.store.ListMovedOmittedFiles(&before, after, changes), " "), test.expected)
		})
	}
}
