package gitremote_test

import (
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestParseAcceptsEachURLFormAndOmitsTokens(t *testing.T) {
	for rawURL, expected := range map[string]string{
		"https://git.test/team/shop.git\n":        "https://git.test/team/shop.git git.test:443 team/shop",
		"https://token@git.test:8443/shop/?key=a": "https://git.test:8443/shop/ git.test:8443 shop",
		"https://git.test/My%20Team/_git/shop":    "https://git.test/My%20Team/_git/shop git.test:443 My Team/_git/shop",
		"ssh://git@git.test:2222/team/shop.git":   "ssh://git@git.test:2222/team/shop.git git.test:2222 team/shop",
		"git@git.test:team/shop.git":              "git@git.test:team/shop.git git.test:22 team/shop",
		"git@[::1]:/srv/shop":                     "git@[::1]:/srv/shop [::1]:22 srv/shop",
		"http://[::1]:3000/shop":                  "http://[::1]:3000/shop [::1]:3000 shop",
		"file:///srv/shop.git":                    "file:///srv/shop.git : srv/shop",
	} {
		remote, err := gitremote.Parse(rawURL)
		testutil.RequireNoError(t, err)
		testutil.ExpectEqual(t, rawURL, remote.String()+" "+remote.Address()+" "+remote.RepositoryName(), expected)
	}
}

func TestParseRejectsInvalidURLWithoutQuotingIt(t *testing.T) {
	for _, rawURL := range []string{
		"", "sesame", "https://me:sesame@git.test/a", "--upload-pack=sesame", "-oProxyCommand=sesame:a", "ext::sesame", "ftp://sesame/a", "https:///sesame",
	} {
		if _, err := gitremote.Parse(rawURL); err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("Parse(%q) error = %v", rawURL, err)
		}
	}
}

func TestSameRepositoryIgnoresTransport(t *testing.T) {
	remote := testutil.Must(gitremote.Parse("https://git.test/team/shop.git"))
	for rawURL, expected := range map[string]bool{
		"git@GIT.test:team/shop":                true,
		"ssh://git@git.test:2222/team/shop.git": true,
		"https://token@git.test/team/shop/":     true,
		"https://git.test/team/shop-sdk.git":    false,
		"https://other.test/team/shop.git":      false,
	} {
		testutil.ExpectEqual(t, rawURL, remote.SameRepository(testutil.Must(gitremote.Parse(rawURL))), expected)
	}
}

func FuzzAcceptedURLIsNoOptionOrRemoteHelper(f *testing.F) {
	for _, seed := range []string{"git@host:a/b.git", "https://host/a", "-x:y", "ext::a://b", "[::1]:a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rawURL string) {
		remote, err := gitremote.Parse(rawURL)
		if err == nil && (strings.HasPrefix(remote.String(), "-") || strings.HasPrefix(rawURL, "ext::")) {
			t.Errorf("%q was accepted as %q", rawURL, remote)
		}
	})
}
