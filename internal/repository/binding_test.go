package repository

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const (
	shopURL    = "https://git.test/team/shop.git"
	shopSSHURL = "git@git.test:team/shop.git"
	blogURL    = "https://git.test/team/blog.git"
)

// volume is a workspace's volume in a temporary directory.
type volume struct {
	t   *testing.T
	dir string
}

func newVolume(t *testing.T) volume {
	v := volume{t, t.TempDir()}
	testutil.RequireNoError(t, os.Mkdir(v.getPath(""), 0o750))
	return v
}

// newClonedVolume returns a volume as the first pod of the workspace "first" leaves it.
func newClonedVolume(t *testing.T, url string) volume {
	v := newVolume(t)
	testutil.RequireNoError(t, v.bindWorkspace("first", url))
	v.cloneRepository(url)
	return v
}

func (v volume) getPath(name string) string { return filepath.Join(v.dir, checkoutDir, name) }

func (v volume) runGit(args ...string) string {
	v.t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@git.test"}, args...)...)
	cmd.Dir, cmd.Env = v.getPath(""), append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_ALLOW_PROTOCOL=file")
	output, err := cmd.CombinedOutput()
	if err != nil {
		v.t.Fatalf("git %q: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// cloneRepository runs a real clone of url, which insteadOf redirects to a local repository.
func (v volume) cloneRepository(url string) {
	source := v.t.TempDir()
	v.runGit("init", "--quiet", source)
	v.runGit("-C", source, "commit", "--quiet", "--allow-empty", "--message=first")
	v.runGit("-c", "url."+source+".insteadOf="+url, "clone", "--quiet", url, ".")
}

func (v volume) getOrigin() string { return v.runGit("remote", "get-url", "origin") }

func (v volume) bindWorkspace(uid, url string) error {
	return Binding{VolumeDir: v.dir, URL: url, WorkspaceUID: uid, Log: io.Discard}.BindVolume()
}

func (v volume) acceptCheckout(uid, url string) error {
	return Binding{VolumeDir: v.dir, URL: url, WorkspaceUID: uid, AcceptCheckout: true, Log: io.Discard}.BindVolume()
}

func expectMismatch(t *testing.T, err error, actualURL, expectedURL string) {
	t.Helper()
	mismatch, ok := errors.AsType[*MismatchError](err)
	if !ok {
		t.Fatalf("error = %v, expected a MismatchError", err)
	}
	testutil.ExpectEqual(t, "mismatch", *mismatch, MismatchError{ActualURL: actualURL, ExpectedURL: expectedURL})
}

func TestAnotherRepositoryIsRejectedAndChangesNothing(t *testing.T) {
	v := newClonedVolume(t, shopURL)
	for _, uid := range []string{"first", "second"} {
		expectMismatch(t, v.bindWorkspace(uid, blogURL), shopURL, blogURL)
	}
	testutil.ExpectEqual(t, "origin", v.getOrigin(), shopURL)
	testutil.RequireNoError(t, v.bindWorkspace("third", shopURL))
}

func TestRecordOverridesTheCheckoutsConfiguration(t *testing.T) {
	v := newClonedVolume(t, shopURL)
	v.runGit("remote", "set-url", "origin", blogURL)
	expectMismatch(t, v.bindWorkspace("second", blogURL), shopURL, blogURL)

	testutil.RequireNoError(t, v.bindWorkspace("second", shopSSHURL))
	testutil.ExpectEqual(t, "origin that the user has set", v.getOrigin(), blogURL)
}

func TestAnotherURLOfTheRepositoryUpdatesOnlyOrigin(t *testing.T) {
	v := newClonedVolume(t, shopURL)
	v.runGit("remote", "add", "fork", blogURL)
	before := v.runGit("config", "--local", "--list")
	testutil.RequireNoError(t, v.bindWorkspace("first", shopSSHURL))
	testutil.ExpectEqual(t, "configuration", v.runGit("config", "--local", "--list"), strings.Replace(before, shopURL, shopSSHURL, 1))
}

func TestAcceptedCheckoutIsRebound(t *testing.T) {
	v := newClonedVolume(t, shopURL)
	const url = `git@git.test:a"b#c;d\e`
	testutil.RequireNoError(t, v.acceptCheckout("second", url))
	testutil.ExpectEqual(t, "origin", v.getOrigin(), url)
	testutil.RequireNoError(t, v.bindWorkspace("second", url))
	expectMismatch(t, v.bindWorkspace("third", shopURL), url, shopURL)
}

func TestURLCanBeCorrectedAfterAFailedClone(t *testing.T) {
	v := newVolume(t)
	testutil.RequireNoError(t, v.bindWorkspace("first", blogURL))
	testutil.WriteFile(t, v.getPath(".qwend-clone-partial/.git/HEAD"), "")
	testutil.RequireNoError(t, v.bindWorkspace("first", shopURL))
}

func TestOnlyTheSameWorkspaceMayDropItsURL(t *testing.T) {
	v := newClonedVolume(t, shopURL)
	expectMismatch(t, v.bindWorkspace("second", ""), shopURL, "")
	testutil.RequireNoError(t, v.bindWorkspace("first", ""))
	expectMismatch(t, v.bindWorkspace("first", blogURL), shopURL, blogURL)

	testutil.RequireNoError(t, v.acceptCheckout("second", ""))
	testutil.RequireNoError(t, v.bindWorkspace("second", ""))
}

func TestVolumeWithoutARecordIsIdentifiedByItsCheckout(t *testing.T) {
	v := newVolume(t)
	v.cloneRepository(shopURL)
	expectMismatch(t, v.bindWorkspace("first", blogURL), shopURL, blogURL)

	testutil.RequireNoError(t, v.bindWorkspace("first", shopSSHURL))
	testutil.ExpectEqual(t, "origin", v.getOrigin(), shopSSHURL)
	v.runGit("remote", "set-url", "origin", blogURL)
	expectMismatch(t, v.bindWorkspace("first", blogURL), shopSSHURL, blogURL)
}

func TestNewWorkspaceWithoutAURLDoesNotInheritACheckoutThatHasNoRecord(t *testing.T) {
	v := newVolume(t)
	v.cloneRepository(shopURL)
	binding := Binding{VolumeDir: v.dir, WorkspaceUID: "second", IsReused: true, Log: io.Discard}
	expectMismatch(t, binding.BindVolume(), shopURL, "")

	testutil.RequireNoError(t, v.bindWorkspace("first", "")) // The workspace that created the volume keeps its checkout.
}

func TestVolumeWithoutARecordMayHaveAForkAsOrigin(t *testing.T) {
	v := newVolume(t)
	v.cloneRepository(shopSSHURL)
	v.runGit("remote", "set-url", "origin", blogURL)

	testutil.RequireNoError(t, v.bindWorkspace("first", shopSSHURL))
	testutil.ExpectEqual(t, "origin", v.getOrigin(), blogURL)
}

func TestNonCheckoutFilesMatchOnlyAWorkspaceWithoutAURL(t *testing.T) {
	v := newVolume(t)
	testutil.WriteFile(t, v.getPath("notes.txt"), "notes")
	testutil.RequireNoError(t, v.bindWorkspace("first", ""))
	testutil.RequireNoError(t, v.bindWorkspace("second", ""))
	expectMismatch(t, v.bindWorkspace("second", shopURL), "", shopURL)
	testutil.RequireNoError(t, v.acceptCheckout("second", shopURL))
}

func TestTokenInAURLIsNeitherStoredNorReported(t *testing.T) {
	v := newVolume(t)
	v.cloneRepository("https://s3cr3t@git.test/team/shop.git")
	expectMismatch(t, v.bindWorkspace("first", "https://s3cr3t@git.test/team/blog.git"), shopURL, blogURL)

	testutil.RequireNoError(t, v.bindWorkspace("first", "https://s3cr3t@git.test/team/shop.git"))
	testutil.ExpectEqual(t, "origin", v.getOrigin(), shopURL)
	testutil.ExpectEqual(t, "record", string(testutil.Must(os.ReadFile(filepath.Join(v.dir, recordFile)))),
		`{"version":1,"url":"`+shopURL+`","workspaceUID":"first"}`+"\n")
}

func TestSymlinkOutOfTheCheckoutIsNotFollowed(t *testing.T) {
	v := newClonedVolume(t, shopURL)
	outside := filepath.Join(v.dir, "outside")
	testutil.RequireNoError(t, os.Rename(v.getPath(".git"), outside))
	testutil.RequireNoError(t, os.Symlink("../outside", v.getPath(".git")))
	testutil.RequireNoError(t, v.bindWorkspace("first", shopSSHURL))
	testutil.ExpectEqual(t, "origin", v.getOrigin(), shopURL)
}

func TestUnreadableRecordIsAnErrorUntilTheCheckoutIsAccepted(t *testing.T) {
	for _, content := range []string{"", `{"version":2}`} {
		v := newClonedVolume(t, shopURL)
		testutil.WriteFile(t, filepath.Join(v.dir, recordFile), content)
		if err := v.bindWorkspace("first", shopURL); err == nil || !strings.Contains(err.Error(), "storage.existingClaim") {
			t.Errorf("error for record %q = %v", content, err)
		}
		testutil.RequireNoError(t, v.acceptCheckout("first", shopURL))
		testutil.RequireNoError(t, v.bindWorkspace("first", shopURL))
	}
}

func TestIsSameRepository(t *testing.T) {
	for _, test := range []struct {
		a, b     string
		expected bool
	}{
		{shopURL, shopSSHURL, true},
		{shopURL, "ssh://git@git.test:2222/team/shop", true},
		{shopURL, "https://token@GIT.test:443/team/shop/", true},
		{shopURL, "http://git.test:3000/team/shop", true},
		{shopSSHURL, "ssh://git@git.test:22/team/shop", true},
		{"https://github.com/Team/Shop", "git@github.com:team/shop.git", true},
		{shopURL, "https://git.test/Team/Shop.git", false},
		{shopURL, "https://git.test:8443/team/shop.git", false},
		{shopURL, "https://git.test/fork/shop.git", false},
		{shopURL, "https://mirror.test/team/shop.git", false},
		{"alice@git.test:shop", "bob@git.test:shop", false},
		{"", "", false},
	} {
		testutil.ExpectEqual(t, test.a+" and "+test.b, IsSameRepository(test.a, test.b), test.expected)
		testutil.ExpectEqual(t, test.b+" and "+test.a, IsSameRepository(test.b, test.a), test.expected)
	}
}

func TestOriginURLIsReadFromItsOwnSection(t *testing.T) {
	for config, expected := range map[gitConfig]string{
		"[remote \"origin\"]\r\n\r\n\t# comment\r\n\tpushurl = b\r\n\tURL=a ; comment\r\n": "a",
		"[remote \"fork\"]\n\turl = b\n[remote \"origin\"]\n\turl = \"a#\\\"\"\n":          `a#"`,
		"[remote \"origin\"]\n\tfetch = x\n  [remote \"fork\"]\n\turl = b\n":               "",
		"#[remote \"origin\"]\n\turl = b\n":                                                "",
	} {
		testutil.ExpectEqual(t, string(config), config.getOriginURL(), expected)
	}
}

func FuzzOriginURLRoundTrips(f *testing.F) {
	f.Add("[core]\n\tbare = false\n[remote \"origin\"]\n\turl = https://git.test/a\n\tfetch = x\n", `git@git.test:a"b\`)
	f.Fuzz(func(t *testing.T, text, url string) {
		if config := gitConfig(text); config.getOriginURL() != "" {
			testutil.ExpectEqual(t, "URL", config.setOriginURL(url).getOriginURL(), url)
		}
	})
}
