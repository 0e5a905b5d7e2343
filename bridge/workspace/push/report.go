package push

import (
	"net/url"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

const (
	maxURLBytes    = 2048
	maxDetailBytes = 2048
)

var (
	// refStatusPattern matches the line of `git push --porcelain` for a ref: its flag and its summary.
	refStatusPattern = lazyregexp.New(`(?m)^([ *=!+])\t\S+\t(.*)$`)
	// pullRequestPattern matches the first URL on the server's line that mentions a pull request, or
	// on its next line. Servers also print other links, such as those of security alerts.
	pullRequestPattern = lazyregexp.New(`(?im)^remote:.*\b(?:pull|merge) request.*?(?:\nremote:)?\s+(https?://[!-~]+)(?:\s|$)`)
	// transientPattern matches a failure of the connection, after which the server may have accepted the push.
	transientPattern = lazyregexp.New(`(?m)^(?:fatal: unable to access|error: RPC failed|fatal: the remote end hung up|fatal: Could not read from remote)|\[remote failure\]`)
	// permanentPattern matches an HTTP status that a retry does not change, or the failure of --recurse-submodules=check.
	permanentPattern = lazyregexp.New(`(?:returned error:|HTTP) 4(?:0[0-7]|1\d|22)\b|fatal: Aborting`)
)

// parseOutcome returns the outcome of a `git push --porcelain` that succeeded.
func parseOutcome(output string) wire.PushOutcome {
	if match := refStatusPattern().FindStringSubmatch(output); match != nil && match[1] == "=" {
		return wire.PushUpToDate
	}
	return wire.PushUpdated
}

// parseFailure returns the error of a `git push --porcelain` that exited with a nonzero status.
func parseFailure(branch, output string) error {
	match := refStatusPattern().FindStringSubmatch(output)
	switch {
	case match != nil && strings.HasPrefix(match[2], "[rejected]"):
		return wire.Errorf(wire.CodeBranchConflict,
			"branch %q has commits that the workspace lacks, and was not changed: merge them in the workspace, or push to another branch", branch)
	case transientPattern().MatchString(output) && !permanentPattern().MatchString(output):
		return wire.Errorf(wire.CodePushFailed, "the push to branch %q failed: %s", branch, summarizeOutput(output))
	}
	return wire.Errorf(wire.CodePushRejected, "the push to branch %q was rejected: %s", branch, summarizeOutput(output))
}

// summarizeOutput returns the end of git's output on one line, without the lines that name no cause.
func summarizeOutput(output string) string {
	var lines []string
	for line := range strings.Lines(refStatusPattern().ReplaceAllString(output, "$2")) {
		line = strings.TrimSpace(strings.TrimPrefix(line, "remote:"))
		switch firstWord, _, _ := strings.Cut(line, " "); {
		case line == "", line == "Done", firstWord == "To", firstWord == "hint:", strings.HasPrefix(line, "error: failed to push some refs"):
		default:
			lines = append(lines, line)
		}
	}
	summary := strings.Join(lines, "; ")
	return strings.ToValidUTF8(summary[max(len(summary)-maxDetailBytes, 0):], "")
}

// findPullRequestURL returns the link that the server printed in output, or "".
func findPullRequestURL(output string) string {
	if match := pullRequestPattern().FindStringSubmatch(output); match != nil && isWebURL(match[1]) {
		return match[1]
	}
	return ""
}

// isWebURL reports whether text is an http or https URL without credentials.
func isWebURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && len(text) <= maxURLBytes && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != "" && parsed.User == nil
}
