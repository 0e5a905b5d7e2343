package editors

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

var agentWithSpecialCharacters = Agent{
	Name:    "qwen-shop",
	Command: `C:\Users\Zoë "Z"\kubectl-qwen.exe`,
	Args:    []string{"connect", "shop", "--context=a\n1\"), os.exit() --"},
	Env:     map[string]string{"KUBECONFIG": `C:\kube\config`},
}

func renderSettings(t *testing.T, editor string) string {
	t.Helper()
	var out strings.Builder
	if err := (Editor{Name: editor}).WriteSettings(&out, agentWithSpecialCharacters); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestJSONSettingsRoundTripTheCommand(t *testing.T) {
	for editor, kind := range map[string]string{"zed": "custom", "jetbrains": ""} {
		var parsed struct {
			Servers map[string]struct {
				Agent
				Type string
			} `json:"agent_servers"`
		}
		if err := json.Unmarshal([]byte(renderSettings(t, editor)), &parsed); err != nil {
			t.Fatal(editor, err)
		}
		actual := parsed.Servers[agentWithSpecialCharacters.Name]
		if actual.Name = agentWithSpecialCharacters.Name; !reflect.DeepEqual(actual.Agent, agentWithSpecialCharacters) || actual.Type != kind {
			t.Errorf("%s starts %+v", editor, actual)
		}
	}
}

func TestLuaSettingsEscapeStrings(t *testing.T) {
	for _, editor := range []string{"neovim", "avante"} {
		for _, expected := range []string{
			`"C:\\Users\\Zoë \"Z\"\\kubectl-qwen.exe"`,
			`"connect", "shop", "--context=a\0101\"), os.exit() --"`,
			`KUBECONFIG = "C:\\kube\\config"`,
		} {
			if actual := renderSettings(t, editor); !strings.Contains(actual, expected) {
				t.Errorf("no %s in:\n%s", expected, actual)
			}
		}
	}
}
