// Package gitconfig passes configuration to git, in the environment or in a file.
package gitconfig

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Config is an ordered list of git settings. A key may occur more than once.
type Config []Setting

// Setting is one value of a key, which has the form section.name or section.subsection.name.
type Setting struct{ Key, Value string }

// Add appends a setting.
func (c *Config) Add(key, value string) { *c = append(*c, Setting{key, value}) }

// BuildEnv returns the variables that append c to the settings in this process's environment.
func (c Config) BuildEnv() (env []string) {
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for _, setting := range c {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, setting.Key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, setting.Value))
		count++
	}
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(count))
}

// Git ignores a backslash before "n" in a subsection, so a newline there cannot start a new line either.
var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Quote returns text as a quoted value or subsection of git's file format.
func Quote(text string) string { return `"` + escaper.Replace(text) + `"` }

// WriteFile atomically replaces the file at path with c, in git's file format.
// It does not sync, because each start of a pod waits for the file and writes it again.
func (c Config) WriteFile(path string) error {
	var text []byte
	for _, setting := range c {
		header, name, _ := strings.CutLast(setting.Key, ".")
		if section, subsection, found := strings.Cut(header, "."); found {
			header = section + " " + Quote(subsection)
		}
		text = fmt.Appendf(text, "[%s]\n\t%s = %s\n", header, name, Quote(setting.Value))
	}
	if err := os.WriteFile(path+".new", text, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
