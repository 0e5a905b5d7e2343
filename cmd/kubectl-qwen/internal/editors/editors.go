// Package editors writes the settings that make an editor start the connector.
package editors

import (
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/template"
)

// Agent is a command that serves ACP on its standard streams.
type Agent struct {
	// Name is the agent's label in the editor.
	Name    string
	Command string
	Args    []string
	Env     map[string]string
}

// Editor is an editor, or an editor's plugin, that can start an Agent.
type Editor struct {
	Name string
	// SettingsLocation describes the file or the call that takes the settings.
	SettingsLocation string
}

// All lists the editors. Each has a template of the same name.
var All = []Editor{
	{"zed", "Zed's settings.json (the command `zed: open settings file`)"},
	{"jetbrains", "~/.jetbrains/acp.json"},
	{"neovim", "your setup of CodeCompanion (for avante.nvim, use `editor avante`)"},
	{"avante", "your setup of avante.nvim"},
}

//go:embed *.tmpl
var templates embed.FS

// WriteSettings writes the settings that register agent.
func (e Editor) WriteSettings(out io.Writer, agent Agent) error {
	file := e.Name + ".tmpl"
	settings, err := template.New(file).Funcs(template.FuncMap{"json": encodeJSON, "lua": quoteLuaString}).ParseFS(templates, file)
	if err != nil {
		return err
	}
	return settings.Execute(out, agent)
}

func encodeJSON(value any) (string, error) {
	encoded, err := json.Marshal(value)
	return string(encoded), err
}

func quoteLuaString(text string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(text) {
		switch {
		case strings.IndexByte(`"\`, b) >= 0:
			quoted = append(quoted, '\\', b)
		case b < ' ' || b == 0x7f:
			quoted = fmt.Appendf(quoted, `\%03d`, b)
		default:
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}
