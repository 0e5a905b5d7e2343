// Package ignore decides which paths the rules of .gitignore files exclude.
//
// It evaluates one path at a time. The caller must apply git's rule that everything inside an
// excluded directory is excluded too.
package ignore

import (
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"qwenworkspace.dev/qwen-workspaces/internal/textdecode"
)

// Rules are the ignore rules that apply in one directory. A nil *Rules is empty.
type Rules struct {
	parent *Rules
	dir    string // Empty, or ends in a slash.
	rules  []rule
}

// WithFile returns r, overridden by file, the content of the ignore file in dir. dir is empty for
// the root, and otherwise ends in a slash.
func (r *Rules) WithFile(dir, file string) *Rules {
	rules := parseFile(file)
	if rules == nil {
		return r
	}
	return &Rules{parent: r, dir: dir, rules: rules}
}

// parseCache maps the content of small ignore files to their rules, so it is never stale. Every
// file read evaluates the same few ignore files.
var parseCache struct {
	sync.Mutex
	rules map[string][]rule
}

const maxCachedFiles, maxCachedBytes = 32, 16 << 10

// parseFile returns the rules of file in reverse order, because the last matching rule decides.
func parseFile(file string) []rule {
	parseCache.Lock()
	defer parseCache.Unlock()
	rules, known := parseCache.rules[file]
	if known {
		return rules
	}
	for line := range strings.Lines(textdecode.Decode(file)) {
		if parsed, ok := parseRule(line); ok {
			rules = append(rules, parsed)
		}
	}
	slices.Reverse(rules)
	if len(parseCache.rules)%maxCachedFiles == 0 {
		parseCache.rules = map[string][]rule{}
	}
	if len(file) <= maxCachedBytes {
		parseCache.rules[file] = rules
	}
	return rules
}

// Excludes reports whether path, a direct child of r's directory, is ignored.
func (r *Rules) Excludes(path string, isDir bool) bool {
	name := path[strings.LastIndexByte(path, '/')+1:]
	if name == ".git" {
		return true
	}
	for ; r != nil; r = r.parent {
		for i := range r.rules {
			rule, subject := &r.rules[i], name
			if rule.dirOnly && !isDir || rule.suffix != "" && rule.suffix[len(rule.suffix)-1] != name[len(name)-1] {
				continue
			}
			if rule.anchored {
				subject = path[len(r.dir):]
			}
			if rule.matchPath(subject) {
				return !rule.negated
			}
		}
	}
	return false
}

type rule struct {
	pattern string
	// prefix and suffix are the pattern's literal ends. They reject most paths before the matcher runs.
	prefix, suffix             string
	negated, dirOnly, anchored bool
}

func (r *rule) matchPath(subject string) bool {
	return strings.HasSuffix(subject, r.suffix) && strings.HasPrefix(subject, r.prefix) &&
		doublestar.MatchUnvalidated(r.pattern, subject)
}

func parseRule(line string) (r rule, ok bool) {
	line = trimSpaces(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
	if strings.HasPrefix(line, "#") {
		return r, false
	}
	line, r.negated = strings.CutPrefix(line, "!")
	line, r.dirOnly = strings.CutSuffix(line, "/")
	r.anchored = strings.Contains(line, "/")
	r.pattern = translatePattern(strings.TrimPrefix(line, "/"))

	const special = `*?[]\`
	r.prefix, r.suffix = r.pattern, r.pattern
	if first := strings.IndexAny(r.pattern, special); first >= 0 {
		r.prefix = r.pattern[:first]
		// "**/" can match the empty string, including its slash.
		r.suffix = strings.TrimPrefix(r.pattern[strings.LastIndexAny(r.pattern, special)+1:], "/")
	}
	return r, r.pattern != "" && doublestar.ValidatePattern(r.pattern)
}

// trimSpaces drops trailing spaces, except one that a backslash quotes.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	if backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); backslashes%2 == 1 && trimmed != line {
		return trimmed + " "
	}
	return trimmed
}

// patternReplacer converts git's syntax to doublestar's, which has braces and lacks named classes.
var patternReplacer = strings.NewReplacer(
	`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`,
	"[:alnum:]", "a-zA-Z0-9", "[:alpha:]", "a-zA-Z", "[:digit:]", "0-9", "[:xdigit:]", "0-9a-fA-F",
	"[:lower:]", "a-z", "[:upper:]", "A-Z", "[:blank:]", " \t", "[:space:]", " \t-\r",
)

func translatePattern(pattern string) string {
	pattern = patternReplacer.Replace(pattern)
	if pattern == "**" || strings.HasSuffix(pattern, "/**") {
		return pattern + "/*" // In git, "a/**" matches the contents of a, but not a itself.
	}
	return pattern
}
