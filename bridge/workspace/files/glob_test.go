package files_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func (f fixture) runGlob(p wire.GlobParams) []string {
	f.t.Helper()
	result, err := f.Glob(f.t.Context(), &p)
	testutil.RequireNoError(f.t, err)
	return result.Matches
}

// listPaths returns every path in the tree, except .git.
func (f fixture) listPaths() (all []string) {
	testutil.RequireNoError(f.t, fs.WalkDir(os.DirFS(f.dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if name == ".git" {
			return fs.SkipDir
		}
		all = append(all, name)
		return err
	}))
	return all[1:]
}

func (f fixture) runGit(input string, args ...string) string {
	command := exec.Command("git", args...)
	command.Dir, command.Stdin = f.dir, strings.NewReader(input)
	command.Env = []string{"HOME=" + f.dir, "GIT_CONFIG_NOSYSTEM=1"}
	output, err := command.Output()
	if err != nil && command.ProcessState.ExitCode() != 1 { // check-ignore exits with 1 if no path is ignored.
		f.t.Fatalf("git %v: %v", args, err)
	}
	return string(output)
}

func newSampleTree(t testing.TB) fixture {
	content := map[string]string{}
	for _, dir := range []string{".", "a", "b", "a/b", "a/b/a", "b/build", "build"} {
		for _, name := range []string{"x.go", "y1.log", ".env", "c", "{c}", "#c", "!c", "c ", "文.go"} {
			content[path.Join(dir, name)] = ""
		}
	}
	return newTree(t, content)
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	fragments := []string{
		"a", "b", "c", "build", "*", "**", "*.go", "*.log", "x.*", "?", "[ab]", "[!a]", "y[[:digit:]].log", "[a-c]*", ".*",
		"{c}", "{a,b}", `\#c`, "#c", `\!c`, `c\ `, "c  ", "**.go", "文*", "[", `\`,
	}
	f := newSampleTree(t)
	f.runGit("", "init", "--quiet")
	random := rand.New(rand.NewPCG(1, 2))
	pickRandom := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 150 {
		var written strings.Builder
		for _, name := range []string{".git/info/exclude", ".gitignore", "a/.gitignore", "a/b/.gitignore"} {
			rules := pickRandom("", "", "\uFEFF")
			for range random.IntN(5) {
				rules += pickRandom("", "", "!") + pickRandom("", "", "/", "**/", "a/", "*/", "b/**/") + pickRandom(fragments...) + pickRandom("", "", "", "/", "/**", "/*") + pickRandom("\n", "\r\n")
			}
			f.writeFile(name, rules)
			fmt.Fprintf(&written, "%s: %q\n", name, rules)
		}
		all := f.listPaths()
		ignored := strings.Split(f.runGit(strings.Join(all, "\x00"), "check-ignore", "-z", "--stdin"), "\x00")
		found := f.runGlob(wire.GlobParams{Pattern: "**"})
		for _, name := range all {
			if slices.Contains(found, name) == slices.Contains(ignored, name) {
				t.Fatalf("%q: git reports ignored = %v, with\n%s", name, slices.Contains(ignored, name), &written)
			}
		}
		listing, err := f.List(t.Context(), &wire.ListParams{Path: "a/b", IncludeIgnored: true})
		testutil.RequireNoError(t, err)
		for _, entry := range listing.Entries {
			if entry.Ignored != slices.Contains(ignored, "a/b/"+entry.Name) {
				t.Fatalf("list reports %+v, with\n%s", entry, &written)
			}
		}
		if actual := f.readFile(wire.ReadFileParams{Path: "a/b/c"}).MatchedIgnore; (actual != nil) != slices.Contains(ignored, "a/b/c") {
			t.Fatalf("read reports ignored = %v, with\n%s", actual != nil, &written)
		}
	}
}

func TestGlobAgreesWithDoublestar(t *testing.T) {
	f := newSampleTree(t)
	for _, pattern := range []string{
		"*", "**", "**/*.go", "a/**", "a/**/c", "**/a/**/*.log", "*/*/?", "**/**/c", "{a,b/build}/*.{go,log}", "{a{,/b},none}/c", `\{c\}`, "[!a-b]*", "a/b/x.go", "none/*",
	} {
		expected := slices.DeleteFunc(f.listPaths(), func(name string) bool { return !doublestar.MatchUnvalidated(pattern, name) })
		if actual := f.runGlob(wire.GlobParams{Pattern: pattern}); !slices.Equal(actual, expected) {
			t.Errorf("%s: actual %q, expected %q", pattern, actual, expected)
		}
	}
	if actual := f.runGlob(wire.GlobParams{Pattern: "./**/", Cwd: "a"}); !slices.Equal(actual, []string{"a/b", "a/b/a"}) {
		t.Errorf("directories under a: %q", actual)
	}
}

func TestGlobAndListReportTruncation(t *testing.T) {
	f := newTree(t, nil)
	for i := range wire.MaxListEntries + 1 {
		f.writeFile(fmt.Sprint(i), "")
	}
	for limit, truncated := range map[int]bool{1: true, wire.MaxListEntries + 1: false} {
		if actual, err := f.Glob(t.Context(), &wire.GlobParams{Pattern: "*", MaxResults: &limit}); err != nil || actual.Count != limit || actual.Truncated != truncated {
			t.Errorf("at most %d: %v, %v", limit, actual.Truncated, err)
		}
	}
	if actual, err := f.List(t.Context(), &wire.ListParams{Path: "."}); err != nil || len(actual.Entries) != wire.MaxListEntries || !actual.Truncated {
		t.Errorf("list: %d entries, %v", len(actual.Entries), err)
	}
}

func TestGlobRejectsEscapingAndOversizedPatterns(t *testing.T) {
	f := newTree(t, nil)
	for _, pattern := range []string{"../*", "{a,..}/*", "/a/*", "[a", "{a", strings.Repeat("{a,b}", 40), strings.Repeat("*", 2000)} {
		expectErrorCode(t, pattern, testutil.GetError(f.Glob(t.Context(), &wire.GlobParams{Pattern: pattern})), wire.CodeParseError)
	}
}

func FuzzGlobAndIgnore(f *testing.F) {
	f.Add("{a,b}/**/[!x]*.go", "!/a/**\n*.log\\ \n")
	tree := newSampleTree(f)
	f.Fuzz(func(t *testing.T, pattern, rules string) {
		testutil.RequireNoError(t, os.WriteFile(tree.dir+"/.gitignore", []byte(rules), 0o644))
		result, err := tree.Glob(t.Context(), &wire.GlobParams{Pattern: pattern})
		if err != nil {
			expectErrorCode(t, pattern, err, wire.CodeParseError)
		} else if len(slices.Compact(slices.Sorted(slices.Values(result.Matches)))) != result.Count {
			t.Errorf("duplicates in %q", result.Matches)
		}
	})
}

// buildTypicalRules returns an ignore file of the size typical for a multi-language project.
func buildTypicalRules() string {
	var rules strings.Builder
	for i := range 20 {
		fmt.Fprintf(&rules, "# Tool %d\n*.ext%[1]d\ncache%[1]d/\n/out%[1]d\n.env%[1]d.*\n", i)
	}
	return rules.String()
}

func BenchmarkGlob(b *testing.B) {
	for _, count := range []int{20_000, 200_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			f := newTree(b, map[string]string{".gitignore": buildTypicalRules()})
			for i := range count {
				f.writeFile(fmt.Sprintf("pkg%d/sub%d/file%d.%s", i/1000, i/50, i, []string{"go", "ts", "md", "json", "css"}[i%5]), "")
			}
			for b.Loop() {
				f.runGlob(wire.GlobParams{Pattern: "**/*.go", MaxResults: new(wire.MaxGlobResults)})
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/file")
		})
	}
}
