package push

import (
	"os/exec"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

var expectedURLByOutput = map[string]string{
	"remote: \nremote: Create a pull request for 'a' on GitHub by visiting:        \nremote:      https://github.example/o/r/pull/new/a        \n" +
		"remote: GitHub found 1 vulnerability. To find out more, visit:\nremote:      https://github.example/o/r/security\n": "https://github.example/o/r/pull/new/a",
	"remote: View merge request for a:\nremote:   https://gitlab.example/o/r/-/merge_requests/new?merge_request%5Bsource_branch%5D=a\n": "https://gitlab.example/o/r/-/merge_requests/new?merge_request%5Bsource_branch%5D=a",
	"remote: Visit the existing pull request: http://git.example/1\n":                                                                   "http://git.example/1",

	"remote: To find out more, visit:\nremote:   https://github.example/o/r/security\n": "",
	"remote: Create a pull request:\nremote:   javascript:alert(1)\n":                   "",
	"remote: Create a pull request:\nremote:   https://user:secret@git.example/\n":      "",
	"remote: Create a pull request:\nremote:   https://git.example/\x1b[2J\n":           "",
	"pre-push: create a pull request at https://git.example/\n":                         "",
}

func TestOnlyTheServersPullRequestLinkIsReturned(t *testing.T) {
	for output, expected := range expectedURLByOutput {
		testutil.ExpectEqual(t, output, findPullRequestURL(output), expected)
	}
}

func FuzzParseOutput(f *testing.F) {
	for output := range expectedURLByOutput {
		f.Add(output)
	}
	f.Fuzz(func(t *testing.T, output string) {
		if link := findPullRequestURL(output); link != "" && (!strings.HasPrefix(strings.ToLower(link), "http") || strings.ContainsAny(link, " \n\x1b")) {
			t.Errorf("link = %q", link)
		}
		if message := parseFailure("a", output).Error(); strings.Contains(message, "\n") || len(message) > 2*maxDetailBytes {
			t.Errorf("message = %q, expected one short line", message)
		}
	})
}

func FuzzValidBranchIsValidForGit(f *testing.F) {
	for _, name := range []string{"qwen/a", "é", "a.lock/b", "a/", "/a", "a//b", "a/.b", "a.", "a..b", "a@{1}", "a b", "a:b", "-a", "HEAD", "a\x00", "+a"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if validateBranch(name) == nil && exec.CommandContext(t.Context(), "git", "check-ref-format", "--branch", name).Run() != nil {
			t.Errorf("%q is accepted, but git rejects it", name)
		}
	})
}
