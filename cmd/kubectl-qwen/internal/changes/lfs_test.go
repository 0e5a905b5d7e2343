package changes

import (
	"fmt"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// lfsState is the state of a clone's LFS files.
type lfsState string

const (
	withGitLFS lfsState = "git-lfs"
	// withContent is a clone that was made with git-lfs and is used without it.
	withContent  lfsState = "content"
	withPointers lfsState = "pointers"
)

// installLFS makes git-lfs available to one repository, although it is not on PATH.
const installLFS = `git config alias.lfs "!PATH='$PATH' git-lfs"; git config filter.lfs.required true
	git config filter.lfs.clean "git-lfs clean -- %f"; git config filter.lfs.smudge "git-lfs smudge -- %f"
	git config filter.lfs.process "PATH='$PATH' git-lfs filter-process"; `

func newLFSFixture(t *testing.T, remoteState, localState lfsState) *fixture {
	f := newEmptyFixture(t)
	f.runScript(".", `git init -q -b main origin; cd origin; echo '*.bin filter=lfs diff=lfs merge=lfs -text' > .gitattributes
		echo 'committed without the filter' > raw.bin; git add .; git commit -qm raw; `+installLFS+`
		head -c 2000000 /dev/urandom > large.bin; for name in kept moved deleted; do head -c 3000 /dev/urandom > $name.bin; done
		git add large.bin kept.bin moved.bin deleted.bin; git commit -qm first`)
	for dir, state := range map[string]lfsState{"remote": remoteState, "local": localState} {
		f.runScript(".", `git clone -q "file://$PWD/origin" `+dir)
		if state != withPointers {
			f.runScript(dir, installLFS+"git lfs pull; rm -rf .git/hooks; cmp large.bin ../origin/large.bin")
		}
		if state == withContent {
			f.runScript(dir, "git config --remove-section filter.lfs; git config --remove-section alias; rm -rf .git/lfs")
		}
	}
	return f
}

func runOnEachLFSState(t *testing.T, test func(f *fixture, remoteState, localState lfsState)) {
	t.Parallel()
	states := []lfsState{withGitLFS, withContent, withPointers}
	for _, remoteState := range states {
		for _, localState := range states {
			t.Run(fmt.Sprintf("workspace has %s, local has %s", remoteState, localState), func(t *testing.T) {
				test(newLFSFixture(t, remoteState, localState), remoteState, localState)
			})
		}
	}
}

func TestPullTransfersLFSContent(t *testing.T) {
	runOnEachLFSState(t, func(f *fixture, remoteState, localState lfsState) {
		// After touch, git can compare these files only by content.
		f.runScript(".", "touch remote/*.bin local/*.bin")
		testutil.ExpectEqual(f, "diff of an unchanged workspace", f.getDiff(snapshot.FormatStat)+f.mustPull(), "")

		f.runScript("remote", `head -c 2000000 /dev/urandom > large.bin; git add large.bin; git commit -qm large
			head -c 3000 /dev/urandom > new.bin; chmod +x new.bin; : > empty.bin; mv moved.bin renamed.bin; rm deleted.bin`)
		expected, remoteBefore := f.readFiles("remote", false), f.readFiles("remote", true)
		expected["kept.bin"] = f.readFiles("local", false)["kept.bin"]
		if remoteState == withPointers && localState != withPointers {
			expected["renamed.bin"] = f.readFiles("local", false)["moved.bin"]
		}
		f.expectSubstrings(f.mustPull(), "5 files changed", "rename moved.bin => renamed.bin")
		f.expectFiles(f.readFiles("local", false), expected)
		f.expectFiles(f.readFiles("remote", true), remoteBefore)
		testutil.ExpectEqual(f, "warning about git-lfs", strings.Contains(f.warnings.String(), "git lfs install"), localState != withGitLFS)
		testutil.ExpectEqual(f, "second pull", f.mustPull(), "")

		f.runScript("remote", "echo again >> large.bin")
		f.expectSubstrings(f.mustPull(), "1 file changed")
		f.runScript(".", "cmp remote/large.bin local/large.bin")
		if localState == withGitLFS {
			f.runScript("local", "git add large.bin; git show :large.bin | git lfs pointer --check --stdin")
		}

		f.runScript(".", "echo theirs >> remote/large.bin; echo ours >> local/large.bin")
		f.expectRejectedPull("conflict", "large.bin")
	})
}

func TestFullPatchContainsLFSContent(t *testing.T) {
	for _, test := range [][2]lfsState{{withGitLFS, withGitLFS}, {withContent, withGitLFS}, {withGitLFS, withPointers}} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			f := newLFSFixture(t, test[0], test[1])
			f.runScript("remote", "echo more >> large.bin; head -c 3000 /dev/urandom > new.bin")
			f.expectSubstrings(f.getDiff(snapshot.FormatPatch), "-size 2000000", "+size 2000005")
			f.applyFullPatch()
			f.runScript(".", "cmp remote/large.bin local/large.bin; cmp remote/new.bin local/new.bin")
		})
	}
}

// upstreamPointer gives the workspace a pointer whose content only origin has.
const upstreamPointer = `cd origin; echo upstream >> large.bin; git add large.bin; git commit -qm upstream; git show :large.bin > ../remote/`

func TestPullNeverReplacesLFSContentWithPointer(t *testing.T) {
	for name, script := range map[string]string{
		"content is unavailable":   upstreamPointer + "large.bin",
		"renamed and changed":      upstreamPointer + "renamed.bin; rm ../remote/large.bin",
		"base has the raw content": upstreamPointer + "raw.bin",
		"pointer was edited":       "echo edited >> remote/large.bin",
		"attribute was removed":    upstreamPointer + "large.bin; : > ../remote/.gitattributes",
	} {
		t.Run(name, func(t *testing.T) {
			f := newLFSFixture(t, withPointers, withContent)
			f.runScript(".", script)
			f.expectRejectedPull(".bin")
		})
	}
}

func TestDiffWarnsOfEditedPointer(t *testing.T) {
	f := newLFSFixture(t, withPointers, withPointers)
	f.runScript("remote", "echo edited >> large.bin")
	f.getDiff(snapshot.FormatFullPatch)
	f.expectSubstrings(f.warnings.String(), "large.bin is an edited Git LFS pointer")
}

func TestPullDownloadsContentThatWorkspaceLacks(t *testing.T) {
	f := newLFSFixture(t, withPointers, withGitLFS)
	f.runScript(".", upstreamPointer+"large.bin")
	f.mustPull()
	f.runScript(".", "cmp origin/large.bin local/large.bin")
}

func TestPulledLFSConfigIsNotUsedForDownload(t *testing.T) {
	f := newLFSFixture(t, withPointers, withGitLFS)
	f.runScript("remote", `git config -f .lfsconfig lfs.url "file://$PWD/../origin"`)
	f.mustPull()
	f.runScript(".", upstreamPointer+"large.bin")
	f.expectRejectedPull("large.bin", "Git LFS pointer")
}

func TestPointerWithoutContentReplacesPointerWithWarning(t *testing.T) {
	f := newLFSFixture(t, withPointers, withPointers)
	f.runScript(".", upstreamPointer+"large.bin")
	f.mustPull()
	f.expectSameFiles()
	f.expectSubstrings(f.warnings.String(), "large.bin is only a Git LFS pointer")
}

func TestPullTransfersFilesThatAgentMovedIntoLFS(t *testing.T) {
	f := newLFSFixture(t, withGitLFS, withContent)
	f.runScript("remote", `git lfs track '*.dat'; head -c 3000 /dev/urandom > new.dat; git show HEAD:large.bin > pointer-fixture.txt
		touch -d 2020-01-01 raw.bin; git add --renormalize raw.bin; rm -rf .git/lfs`)
	f.mustPull()
	f.expectSameFiles()
}

func TestPullTransfersLFSContentInSubmodule(t *testing.T) {
	f := newLFSFixture(t, withPointers, withPointers)
	f.runScript(".", `rm -rf remote local; git init -q -b main top; git -C top submodule -q add "file://$PWD/origin" assets; git -C top commit -qm assets
		for dir in remote local; do git clone -q --recursive top $dir; done
		head -c 3000 /dev/urandom > remote/assets/kept.bin`)
	f.mustPull()
	f.expectSameFiles()
}
