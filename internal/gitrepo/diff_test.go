package gitrepo

import (
	"bufio"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

func FuzzParseFileStats(f *testing.F) {
	f.Add(":100644 100644 a b M\x00a\x00:100644 100644 c c R100\x00old\x00new\x001\t2\ta\x00-\t-\t\x00old\x00new\x00")
	f.Fuzz(func(t *testing.T, output string) {
		stats, _ := parseFileStats(output)
		for _, stat := range stats {
			if !strings.Contains(output, stat.Path) {
				t.Errorf("%q does not contain the path %q", output, stat.Path)
			}
		}
	})
}

func FuzzReadPatch(f *testing.F) {
	f.Add("diff --git a/a b/a\n+diff --git \ndiff --git a/b b/b\n+"+strings.Repeat("x", 40)+"\n", uint8(35))
	f.Fuzz(func(t *testing.T, input string, maxBytes uint8) {
		reader := PatchReader{bufio.NewReaderSize(strings.NewReader(input), 16)}
		for range 3 {
			patch, isTruncated, err := reader.ReadPatch(FileStat{}, int(maxBytes))
			text := string(patch)
			if err != nil || len(text) > int(maxBytes) || !strings.Contains(input, text) || isTruncated && text != "" && !strings.HasSuffix(text, "\n") {
				t.Fatalf("ReadPatch of %q returned %q, %v", input, text, err)
			}
		}
	})
}

func TestRenameCountsAsOneChangedFile(t *testing.T) {
	repo := Repository{Dir: t.TempDir()}
	testgit.RunScript(t, repo.Dir, `git init -q; seq 9 > a; echo b > b; git add -A; git commit -qm first
		mv a 'new name'; ln -sf a b; echo c > c; git add -A; git commit -qm second`)
	trees := TreePair{Old: "HEAD~", New: "HEAD"}
	testutil.ExpectEqual(t, "file count", testutil.Must(repo.CountChangedFiles(t.Context(), trees)), 3)
	testutil.ExpectEqual(t, "stat count", len(testutil.Must(repo.ReadFileStats(t.Context(), trees))), 3)
}
