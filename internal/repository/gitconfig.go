package repository

import (
	"os"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitconfig"
	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

const (
	configFile = ".git/config"
	reflogFile = ".git/logs/HEAD"
	// maxFileBytes bounds the read of a file that the agent can write.
	maxFileBytes = 16 << 20
)

var (
	// originURLPattern captures the first url of the section [remote "origin"], in the layout that git writes.
	originURLPattern = lazyregexp.New(`(?m)^[ \t]*\[(?i:remote) "origin"\][^\n]*\n(?:[ \t]*(?:[^\[\s][^\n]*|\r)?\n)*?` +
		`[ \t]*(?i:url)[ \t]*=[ \t]*("(?:[^"\\\n]|\\.)*"|[^\s"#;]+)`)
	// clonedURLPattern captures the URL in the reflog entry that a clone writes first.
	clonedURLPattern = lazyregexp.New(`\A[^\t\n]*\tclone: from (\S+)`)

	valueUnescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n", `"`, ``)
)

// gitConfig is the text of a checkout's configuration. It is edited in place,
// because the operator's image has no git, and every other byte must be preserved.
type gitConfig string

func readGitConfig(checkout *os.Root) gitConfig {
	return gitConfig(readRegularFile(checkout, configFile))
}

// getOriginURL returns remote.origin.url, or "".
func (c gitConfig) getOriginURL() string {
	match := originURLPattern().FindStringSubmatch(string(c))
	if match == nil {
		return ""
	}
	return valueUnescaper.Replace(match[1])
}

// setOriginURL returns c with another value of remote.origin.url, which must be present.
func (c gitConfig) setOriginURL(url string) gitConfig {
	bounds := originURLPattern().FindStringSubmatchIndex(string(c))
	return c[:bounds[2]] + gitConfig(gitconfig.Quote(url)) + c[bounds[3]:]
}

func (c gitConfig) writeFile(checkout *os.Root) error {
	return replaceFile(checkout, configFile, []byte(c))
}

// readClonedURL returns the URL that checkout was cloned from, or "" if that reflog entry has expired.
func readClonedURL(checkout *os.Root) string {
	match := clonedURLPattern().FindStringSubmatch(readRegularFile(checkout, reflogFile))
	if match == nil {
		return ""
	}
	return match[1]
}

// readRegularFile returns "" unless name is a readable regular file of at most maxFileBytes. Opening a FIFO would block.
func readRegularFile(root *os.Root, name string) string {
	if info, err := root.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return ""
	}
	data, _ := root.ReadFile(name)
	return string(data)
}
