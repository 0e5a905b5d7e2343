package push

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// maxBranchBytes leaves room for ".lock" in a file name.
const maxBranchBytes = 250

// validateBranch applies the rules of git-check-ref-format(1), which itself does not name the cause of a rejection.
func validateBranch(name string) error {
	var cause string
	switch path := "/" + name + "/"; {
	case len(name) > maxBranchBytes:
		cause = "it is longer than 250 bytes"
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) || strings.ContainsFunc(name, unicode.IsSpace):
		cause = "it contains whitespace, a control character or invalid UTF-8"
	case strings.ContainsAny(name, `~^:?*[\`) || strings.Contains(name, "..") || strings.Contains(name, "@{"):
		cause = `it contains one of ~ ^ : ? * [ \ .. @{`
	case strings.Contains(path, "//"):
		cause = "it has an empty component"
	case strings.Contains(path, "/.") || strings.Contains(path, ".lock/") || strings.HasSuffix(name, "."):
		cause = `a component starts with "." or ends with ".lock", or the name ends with "."`
	case strings.HasPrefix(name, "-") || strings.HasPrefix(name, "refs/") || name == "HEAD" || name == "@":
		cause = "git would take it as an option, a full ref name or HEAD"
	default:
		return nil
	}
	return wire.Errorf(wire.CodeInvalidBranch, "%.300q is not a valid branch name: %s", name, cause)
}
