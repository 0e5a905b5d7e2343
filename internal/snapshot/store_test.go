package snapshot

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

func TestMain(m *testing.M) {
	testgit.IsolateConfig()
	m.Run()
}

type storeFixture struct {
	*testing.T
	options StoreOptions
	store   *Store
}

// newStoreFixture records a checkout that script has prepared.
func newStoreFixture(t *testing.T, options StoreOptions, script string) *storeFixture {
	t.Parallel()
	options.WorkTree, options.Dir = t.TempDir(), t.TempDir()
	testgit.RunScript(t, options.WorkTree, `git init -q . && seq 1 9 > a && echo '*.log' > .gitignore && git add . && git commit -qm first && git gc -q
		`+script)
	f := &storeFixture{T: t, options: options}
	f.reopenStore()
	f.recordSnapshot()
	return f
}

func (f *storeFixture) reopenStore() { f.store = testutil.Must(OpenStore(f.Context(), f.options)) }

func (f *storeFixture) recordSnapshot() *Snapshot {
	f.Helper()
	snapshot, err := f.store.Record(f.Context())
	testutil.RequireNoError(f, err)
	return snapshot
}

func (f *storeFixture) readBlob(revision string) string {
	f.Helper()
	var content strings.Builder
	testutil.RequireNoError(f, f.store.Repository().RunWithStreams(f.Context(), nil, &content, "cat-file", "blob", revision))
	return content.String()
}

// recordChanges runs script, and describes its changes: +added, -deleted, ~modified and !skipped.
func (f *storeFixture) recordChanges(script string) string {
	f.Helper()
	before := f.store.Latest()
	testgit.RunScript(f, f.options.WorkTree, script)
	after := f.recordSnapshot()
	var items []string
	changes, _, err := f.store.Diff(f.Context(), before, after)
	testutil.RequireNoError(f, err)
	for _, change := range changes {
		switch {
		case !change.Old.Exists():
			items = append(items, "+"+change.Path)
		case !change.New.Exists():
			items = append(items, "-"+change.Path)
		default:
			items = append(items, "~"+change.Path)
		}
	}
	for _, path := range slices.Sorted(slices.Values(after.ListSkippedChanges(before))) {
		items = append(items, "!"+path)
	}
	return strings.Join(items, " ")
}

func TestStoreReportsExactlyTheChangedFiles(t *testing.T) {
	const addSubmodule = `git init -q lib && echo 1 > lib/x && git -C lib add . && git -C lib commit -qm lib && git submodule -q add ./lib lib; `
	for name, test := range map[string]struct{ setup, script, expected string }{
		"nothing":                           {"", "touch a", ""},
		"add, modify and delete":            {"echo > b", "echo >> a; rm b; mkdir d; echo > d/c", "~a -b +d/c"},
		"same size within a second":         {"echo 1 > b", "echo 2 > b", "~b"},
		"mode":                              {"", "chmod +x a", "~a"},
		"file to directory":                 {"", "rm a; mkdir a; echo > a/b", "-a +a/b"},
		"directory to symbolic link":        {"mkdir d e; echo > d/f; echo > e/f", "rm -r d; ln -s e d", "+d -d/f"},
		"file to FIFO":                      {"", "rm a; mkfifo a", "-a"},
		"unusual names":                     {`echo > :x`, `echo > "$(printf 'n\377')"; echo 1 > :x; echo > '*'`, "+* ~:x +n\xff"},
		"commit":                            {"echo >> a", "git commit -qam second", ""},
		"assume-unchanged file":             {"git update-index --assume-unchanged a", "echo >> a", "~a"},
		"ignored files":                     {"echo > old.log", "echo >> old.log; echo > new.log", ""},
		"tracked file that is ignored":      {"mkdir d.log; echo > d.log/x; git add -f d.log/x", "echo >> d.log/x; echo > d.log/y", "~d.log/x"},
		"deleted tracked file":              {"echo > x.log; git add -f x.log", "rm x.log", "-x.log"},
		"removed ignore rule":               {"echo secret > x.log", "rm .gitignore", "-.gitignore"},
		"added ignore rule":                 {"echo > env", "echo env >> .gitignore; echo secret > env", "~.gitignore"},
		"added exclude rule":                {"echo > env", "echo env >> .git/info/exclude; echo secret > env", ""},
		"ignore file that ignores itself":   {"mkdir d; echo > d/env", "echo '*' > d/.gitignore; echo secret > d/env", ""},
		"configured exclude file":           {"echo env > .git/rules; git config core.excludesFile .git/rules", "echo secret > env", ""},
		"submodule":                         {addSubmodule, "echo >> lib/x; echo > lib/y.log", "~lib/x +lib/y.log"},
		"ignore rule of a submodule":        {addSubmodule + "echo env > lib/.git/info/exclude", "echo secret > lib/env", ""},
		"new repository":                    {"", "git init -q new; echo > new/x", "+new/x"},
		"oversized files":                   {"seq 1 999 > big; seq 1 999 > same; seq 1 999 > gone", "echo >> big; seq 1 999 > a; rm gone", "!a !big !gone"},
		"oversized file that becomes small": {"seq 1 999 > big", "echo > big", "!big"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newStoreFixture(t, StoreOptions{MaxFileBytes: 1000}, test.setup)
			testutil.ExpectEqual(t, "changes", f.recordChanges(test.script), test.expected)
			f.reopenStore()
			testutil.ExpectEqual(t, "changes after a restart", f.recordChanges(""), "")
		})
	}
}

func TestStoreKeepsExactBytesAndRunsNoConfiguredProgram(t *testing.T) {
	f := newStoreFixture(t, StoreOptions{}, `printf '* text=auto filter=upper ident\n' > .gitattributes; printf '$Id: x $\r\nb\n' > mixed; git add . 2>&1
		printf '#!/bin/sh\ntouch ran\ncat' > .git/program; chmod +x .git/program; cp .git/program .git/hooks/post-index-change
		git config filter.upper.clean .git/program; git config core.fsmonitor .git/program; git config core.autocrlf true`)
	testgit.RunScript(t, f.options.WorkTree, `printf 'a\r\n' > a`)
	expectedFiles := testgit.ReadAllFiles(t, f.options.WorkTree)
	tree := f.recordSnapshot().Tree
	testutil.ExpectEqual(t, "mixed", f.readBlob(tree+":mixed"), "$Id: x $\r\nb\n")
	testutil.ExpectEqual(t, "a", f.readBlob(tree+":a"), "a\r\n")
	testutil.RequireNoError(t, f.store.Compact(t.Context()))
	testgit.ExpectFiles(t, testgit.ReadAllFiles(t, f.options.WorkTree), expectedFiles)
	testutil.ExpectEqual(t, "state of the file that the program creates", expectedFiles["ran"], "")
}

func TestChangesAfterTheCallbackAreNotRecorded(t *testing.T) {
	for name, test := range map[string]struct{ script, expected string }{
		"edits":             {"echo 2 > a; rm b; ln -sf b link; chmod +x c", "~a -b ~c ~link"},
		"file to directory": {"rm b; mkdir b; echo > b/x", "-b +b/x"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newStoreFixture(t, StoreOptions{}, "")
			testgit.RunScript(t, f.options.WorkTree, "echo 1 > a; echo 1 > b; echo 1 > c; ln -s a link")
			recorded := testutil.Must(f.store.RecordWithCallback(t.Context(), func() { testgit.RunScript(t, f.options.WorkTree, test.script) }))
			testutil.ExpectEqual(t, "contents", f.readBlob(recorded.Tree+":a")+f.readBlob(recorded.Tree+":b")+f.readBlob(recorded.Tree+":link"), "1\n1\na")
			testutil.ExpectEqual(t, "later changes", f.recordChanges(""), test.expected)
		})
	}
}

func TestStoreNormalizesLineEndingsOnRequest(t *testing.T) {
	f := newStoreFixture(t, StoreOptions{NormalizeLineEndings: true}, `git config core.autocrlf true; printf 'b\r\n' > b`)
	testutil.ExpectEqual(t, "b", f.readBlob(f.store.Latest().Tree+":b"), "b\n")
}

func TestPinnedTreeOutlastsTheRepositoryAndCompaction(t *testing.T) {
	f := newStoreFixture(t, StoreOptions{}, "git init -q lib; echo 1 > lib/x")
	pinned := f.store.Latest().Tree
	testutil.RequireNoError(t, f.store.Pin(t.Context(), "test/first", pinned))
	f.recordChanges("echo unpinned > a")
	unpinned := f.store.Latest().Tree
	f.recordChanges(`echo new > a; git checkout -q --orphan other; git commit -qam other; git branch -qD master
		git reflog expire --expire=now --all; git gc -q --prune=now`)
	testutil.RequireNoError(t, f.store.Compact(t.Context()))
	testutil.ExpectEqual(t, "pinned file", f.readBlob(pinned+":a"), "1\n2\n3\n4\n5\n6\n7\n8\n9\n")
	if _, err := f.store.Repository().Run(t.Context(), "cat-file", "-e", unpinned); err == nil {
		t.Error("the unpinned tree still exists")
	}
	testutil.ExpectEqual(t, "changes after compaction", f.recordChanges("echo 2 > lib/x"), "~lib/x")
}

func TestStoreSkipsTheLargestFilesBeyondItsLimit(t *testing.T) {
	f := newStoreFixture(t, StoreOptions{MaxBytes: 100_000}, "head -c 90000 /dev/urandom > committed; git add .; git commit -qm large; git gc -q")
	testutil.ExpectEqual(t, "skipped files", len(f.store.Latest().Skipped), 0)
	if size := f.store.MeasureSize(); size > 50_000 {
		t.Errorf("the store has %d bytes, expected the committed file in the baseline", size)
	}
	testutil.ExpectEqual(t, "changes", f.recordChanges("head -c 30000 /dev/urandom > b; head -c 40000 /dev/urandom > c"), "+b !c")
	testutil.ExpectEqual(t, "later changes", f.recordChanges("echo >> a"), "~a")
}

func TestStoreRecordsTheTurnThatDeletesTheRepository(t *testing.T) {
	f := newStoreFixture(t, StoreOptions{}, "echo env > .git/info/exclude")
	before := f.store.Latest().Tree
	testutil.ExpectEqual(t, "changes", f.recordChanges("rm -rf .git a; echo secret > env"), "-a")
	testutil.ExpectEqual(t, "length of the deleted file", len(f.readBlob(before+":a")), 18)
}

func TestFirstRecordingOfAPartialCloneCopiesOnePack(t *testing.T) {
	f := newStoreFixture(t, StoreOptions{}, `for i in $(seq 200); do echo $i > file$i; done; mkdir outside; echo > outside/x; git add .; git commit -qm many
		git config uploadpack.allowFilter true; mv .git .origin.log; rm -r ./* .gitignore
		git clone -q --filter=blob:none --sparse "file://$PWD/.origin.log" clone; mv clone/* clone/.git clone/.gitignore .; rm -r clone .origin.log`)
	before := f.store.Latest().Tree
	if size, baselineSize := f.store.measureObjects(); size > 10*blockBytes || baselineSize == 0 {
		t.Errorf("the store has %d bytes beside a baseline of %d, expected the files in the baseline", size, baselineSize)
	}
	testutil.ExpectEqual(t, "changes", f.recordChanges("rm -rf .git file7"), "-file7")
	testutil.RequireNoError(t, f.store.Pin(t.Context(), "test", before))
	testutil.RequireNoError(t, f.store.Compact(t.Context()))
	testutil.ExpectEqual(t, "deleted file", f.readBlob(before+":file7"), "7\n")
}

func TestStoreRecoversFromADamagedIndex(t *testing.T) {
	f := newStoreFixture(t, StoreOptions{}, "")
	indexPath := f.store.trackers[""].getIndexPath()
	testutil.WriteFile(t, indexPath, "damaged")
	testutil.WriteFile(t, indexPath+".lock", "")
	testutil.ExpectEqual(t, "changes", f.recordChanges("echo > b"), "+b")
}

func TestStoreKeepsOneSharedIndexAndRecoversFromItsLoss(t *testing.T) {
	f := newStoreFixture(t, StoreOptions{}, "")
	for _, name := range []string{"index.lock", "sharedindex_a1B2c3"} { // A killed git leaves these.
		testutil.WriteFile(t, filepath.Join(f.store.trackers[""].gitDir, name), "")
	}
	for _, name := range []string{"b", "c", "d"} { // Each adds enough entries for a new shared index.
		testutil.ExpectEqual(t, "changes", f.recordChanges("echo > "+name), "+"+name)
	}
	sharedPaths := testutil.Must(filepath.Glob(filepath.Join(f.store.trackers[""].gitDir, "sharedindex*")))
	if len(sharedPaths) != 1 {
		t.Fatalf("the shared indexes are %q, expected one", sharedPaths)
	}
	testutil.RequireNoError(t, os.Remove(sharedPaths[0]))
	testutil.ExpectEqual(t, "changes", f.recordChanges("echo > e; rm b"), "-b +e")
}

func TestStoreInsideTheCheckoutIsNotRecorded(t *testing.T) {
	f := newStoreFixture(t, StoreOptions{}, "")
	f.options.Dir, f.options.ExcludedDirs = filepath.Join(f.options.WorkTree, "[store]"), []string{filepath.Join(f.options.WorkTree, "state")}
	f.reopenStore()
	f.recordSnapshot()
	testutil.ExpectEqual(t, "changes", f.recordChanges("mkdir state; echo > state/log; echo > b"), "+b")
}

func TestStoreRejectsANewerFormat(t *testing.T) {
	f := newStoreFixture(t, StoreOptions{}, "")
	testutil.RequireNoError(t, os.WriteFile(f.store.getStatePath(), []byte(`{"version":2,"trees":[]}`), 0o600))
	if _, err := OpenStore(t.Context(), f.options); !strings.Contains(fmt.Sprint(err), "format version 2") {
		t.Errorf("OpenStore returned %v, expected an error that names the version", err)
	}
}
