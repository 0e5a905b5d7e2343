package qwen

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/internal/textdecode"
)

var skillDirs = []string{".qwen/skills", ".agents/skills"}

// definition is the file of a subagent or a skill that requests privileges.
type definition struct {
	path   string
	name   string // Empty if the name cannot be determined, in which case the file matches every name.
	reason string // Why the file counts as privileged, as the predicate of a sentence about path.
}

func findPrivilegedSubagents(root string) []definition {
	return findPrivileged(filepath.Join(root, ".qwen", "agents"), "")
}

func findPrivilegedSkills(root string) (found []definition) {
	for _, dir := range skillDirs {
		found = append(found, findPrivileged(filepath.Join(root, dir), "SKILL.md")...)
	}
	return found
}

// findPrivileged inspects each entry of dir or, if fileName is not empty, that file in each entry.
func findPrivileged(dir, fileName string) (found []definition) {
	entries, _ := os.ReadDir(dir) // The agent has the same uid, so it cannot read the directory either.
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name(), fileName)
		if filepath.Ext(path) != ".md" {
			continue
		}
		text, err := readSmallFile(path)
		if errors.Is(err, errNotSmallFile) {
			found = append(found, definition{path: path, reason: "is " + err.Error()})
		} else if name, reason := inspectFrontMatter(string(text)); reason != "" {
			found = append(found, definition{path, name, reason})
		}
	}
	return found
}

// inspectFrontMatter returns the fields of a definition for text, or an empty
// reason if text requests no privilege. It uses no YAML parser: Qwen Code tries
// a strict parser and then a lenient one, and a third could disagree with both.
// Any syntax other than plain keys therefore counts as privileged.
func inspectFrontMatter(text string) (name, reason string) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(textdecode.Decode(text))
	frontMatter, ok := strings.CutPrefix(text, "---\n")
	if !ok {
		return "", ""
	}
	frontMatter, _, _ = strings.Cut(frontMatter+"\n", "\n---\n")
	frontMatter += "\n"

	patterns := getPatterns()
	if !patterns.plain.MatchString(frontMatter) {
		return "", "has front matter that is not plain `key: value` lines"
	}
	privilege := patterns.privilege.FindStringSubmatch(patterns.strictMode.ReplaceAllString(frontMatter, ""))
	if privilege == nil {
		return "", ""
	}
	if match := patterns.firstName.FindStringSubmatch(frontMatter); match != nil && len(patterns.anyName.FindAllString(frontMatter, 2)) == 1 {
		name = strings.Join(match[1:], "")
	}
	return name, "sets " + privilege[1]
}

// getPatterns compiles the patterns on first use, since most repositories have no definitions.
var getPatterns = sync.OnceValue(func() (p struct{ plain, strictMode, privilege, firstName, anyName *regexp.Regexp }) {
	// Unquoted keys in column 0, each followed by its indented lines or list items.
	const blank, key, nested = `[ \t]*(#.*)?\n`, `[A-Za-z][\w-]*:.*\n`, `([ \t]|- ).*\n`
	p.plain = regexp.MustCompile(`\A(` + blank + `)*(` + key + `(` + blank + `|` + nested + `)*)*\z`)
	p.strictMode = regexp.MustCompile(`(?m)^(approvalMode|permissionMode): *["']?(default|plan|bubble)["']? *$`)
	p.privilege = regexp.MustCompile(`(?m)^\W*(approvalMode|permissionMode|allowedTools|hooks|mcpServers|executor|executionBackend)\W*:`)
	// A name is unambiguous only on the first line, with no continuation line and no second name key.
	p.firstName = regexp.MustCompile(`\Aname: +(?:([A-Za-z][\w-]*)|"([\w-]+)"|'([\w-]+)') *\n[A-Za-z]`)
	p.anyName = regexp.MustCompile(`(?m)^\W*name\W*:`)
	return p
})
