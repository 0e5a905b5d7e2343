package gitremote_test

import (
	"path"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
)

func TestIsUnderAny(t *testing.T) {
	prefixes := []string{
		"https://git.test/team/", "https://git.test/tools/lint", "https://desk.test", "https://git.test/My%20Project/",
		"git@git.test:team/", "ssh://git@git.test:2222/team",
	}
	for rawURL, expected := range map[string]bool{
		"https://git.test/team/shop.git":           true,
		"https://GIT.test:443/team/sub/shop/":      true,
		"https://me@git.test/team/shop":            true,
		"https://git.test/tools/lint.git":          true,
		"https://git.test/My%20Project/_git/shop":  true,
		"https://desk.test/any/repository":         true,
		"git@git.test:team/shop.git":               true,
		"ssh://git@git.test:2222/team/shop":        true,
		"https://git.test/team.git":                false,
		"https://git.test/team-b/shop":             false,
		"https://git.test/tools/linter":            false,
		"https://git.test/team/../other/shop":      false,
		"https://git.test/team/%2e%2e/other/shop":  false,
		"https://git.test/team/..%2fother/shop":    false,
		"https://git.test/team/%252e%252e/other":   false,
		"https://git.test/team/..;/other/shop":     false,
		"https://git.test/team/..%5cother/shop":    false,
		"https://git.test/team/..%20/other/shop":   false,
		"https://git.test/team//shop":              false,
		"https://git.test/team/shop?repository=a":  false,
		"https://git.test@other.test/team/shop":    false,
		"https://other.test#@git.test/team/shop":   false,
		"https://other.test/https://git.test/team": false,
		"https://git.test.other.test/team/shop":    false,
		"https://desk.test.other.test/shop":        false,
		"https://des\u212a.test/shop":              false,
		"https://de\u017fk.test/shop":              false,
		"https://git.test:8443/team/shop":          false,
		"http://git.test/team/shop":                false,
		"root@git.test:team/shop":                  false,
		"git@git.test:/team/shop":                  false,
		"git@git.test:team/../other/shop":          false,
		"ssh://git@git.test/team/shop":             false,
	} {
		remote, err := gitremote.Parse(rawURL)
		if actual := remote.IsUnderAny(prefixes); err != nil || actual != expected {
			t.Errorf("IsUnderAny for %q = %t (error %v), expected %t", rawURL, actual, err, expected)
		}
	}
}

func FuzzIsUnderAny(f *testing.F) {
	f.Add("https://git.test/team/shop.git")
	f.Add("https://git.test/team/%2e%2e/other")
	f.Fuzz(func(t *testing.T, rawURL string) {
		remote, err := gitremote.Parse(rawURL)
		if err != nil || !remote.IsUnderAny([]string{"https://git.test/team/"}) {
			return
		}
		if location := remote.URL(); strings.ToLower(location.Hostname()) != "git.test" || !strings.HasPrefix(path.Clean(location.Path), "/team/") {
			t.Errorf("%q is admitted, and requests %s", rawURL, location)
		}
	})
}
