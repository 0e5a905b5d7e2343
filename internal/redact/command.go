package redact

import (
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

var secretNamePattern = `(?:` + strings.Join(secretSuffixes, "|") + `)`

// A credential in these patterns has no shell metacharacter, so that redaction cannot conceal a command.
var (
	// urlCredentialPattern matches a URL's password, or a user that is long enough to be a token.
	urlCredentialPattern = lazyregexp.New(`(://[\w.%-]*:)[\w+=.~%!^-]+@|(://)[\w.%-]{20,}@`)
	// namedCredentialPattern matches a credential after the text that names it. It does not match a path.
	namedCredentialPattern = lazyregexp.New(`(?i)(` + secretNamePattern + `["']?(?:=|: *)["']?|--[\w-]*` + secretNamePattern + ` ["']?` +
		`|\bBearer +|\bAuthorization: *(?:Basic|token) +|\s(?:-u|--user) ["']?[\w.@-]+:)[\w+][\w+/=.~%!@^-]{7,}`)
)

// MaskCommand returns a command line with "***" for the credentials that it recognizes by their syntax: a URL's
// password, an authorization header, and the value of a variable, flag or header that is named like a secret.
func MaskCommand(text string) string {
	if !strings.ContainsAny(text, "=: ") {
		return text
	}
	return namedCredentialPattern().ReplaceAllString(urlCredentialPattern().ReplaceAllString(text, "${1}${2}***@"), "${1}***")
}
