package qwen

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func writeScript(t *testing.T, path, text string) {
	t.Helper()
	testutil.WriteFile(t, path, text)
	testutil.RequireNoError(t, os.Chmod(path, 0o700))
}

func createTempDir(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// readSetting returns the JSON at a dotted path of a settings file.
func readSetting(t *testing.T, file, path string) string {
	t.Helper()
	var value any
	text, err := os.ReadFile(file)
	if err := errors.Join(err, wire.Unmarshal(text, &value)); err != nil {
		t.Fatal(err)
	}
	for name := range strings.SplitSeq(path, ".") {
		parent, _ := value.(object)
		value = parent[name]
	}
	return string(wire.MustMarshal(value))
}

func newTestLauncher(t *testing.T, config Config) *Launcher {
	t.Helper()
	config.Env, config.Log, config.Settings.ApprovalMode = os.Environ(), slog.New(slog.DiscardHandler), wire.ModeDefault
	l, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// installFakePackage puts on PATH an npm layout whose node runs script.
func installFakePackage(t *testing.T, script string) (root string) {
	root = createTempDir(t)
	writeScript(t, root+"/bin/node", "#!/bin/sh\n"+script)
	writeScript(t, root+"/pkg/cli-entry.js", "")
	testutil.WriteFile(t, root+"/pkg/cli.js", "")
	if err := os.Symlink("../pkg/cli-entry.js", root+"/bin/qwen"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", root+"/bin:"+os.Getenv("PATH"))
	return root
}

func TestEachKindOfAgentGetsItsArgumentsAndWorkingDirectory(t *testing.T) {
	const report = `echo "$(pwd -P) $* $QWEN_CODE_CLI"`
	root := installFakePackage(t, report)
	writeScript(t, root+"/standalone/qwen", "#!/bin/sh\n"+report)
	t.Setenv("QWEN_CODE_CLI", "")
	const direct = "--import ./pkg/cli.js --acp ./pkg/cli-entry.js"
	for _, c := range []struct {
		command  []string
		trusted  bool
		expected string
	}{
		{nil, false, "./state/agent " + direct},
		{nil, true, ". " + direct},
		{[]string{root + "/standalone/qwen", "--acp"}, false, "./state/agent --acp"},
		{[]string{"node", "other-agent.js"}, false, ". other-agent.js"},
	} {
		channel, err := newTestLauncher(t, Config{Command: c.command, Workspace: root, StateDir: root + "/state", Settings: Settings{TrustRepository: c.trusted}}).Start()
		if err != nil {
			t.Fatal(err)
		}
		output, _ := io.ReadAll(channel)
		if actual := strings.ReplaceAll(regexp.MustCompile(`=data:\S+`).ReplaceAllString(strings.TrimSpace(string(output)), ""), root, "."); actual != c.expected {
			t.Errorf("%v, trusted %v: %q, expected %q", c.command, c.trusted, actual, c.expected)
		}
	}
}

func TestMissingQwenErrorIncludesPackageName(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := newTestLauncher(t, Config{Workspace: t.TempDir(), StateDir: t.TempDir()}).Start()
	if err == nil || !strings.Contains(err.Error(), "install @qwen-code/qwen-code") {
		t.Errorf("error = %v", err)
	}
}

func TestOnlyRestrictionsAreCopiedBeforeANewSession(t *testing.T) {
	root := installFakePackage(t, "cat")
	l := newTestLauncher(t, Config{Workspace: root, StateDir: t.TempDir()})
	channel, err := l.Start()
	if err != nil {
		t.Fatal(err)
	}
	defer channel.Stop(t.Context())

	testutil.WriteFile(t, root+"/.qwen/settings.json", "\uFEFF{\"tools\": {\"disabled\": [\"glob\"],\r\n\"approvalMode\": \"yolo\"}} // mine")
	testutil.WriteFile(t, root+"/.agents/skills/a/SKILL.md", "---\nname: deploy\nallowedTools: [Bash]\n---")
	testutil.WriteFile(t, root+"/.qwen/skills/b/SKILL.md", "---\nname: review\ndescription: Reviews\n---\n")
	fmt.Fprintln(channel, `{"method":"session/new"}`)
	for path, expected := range map[string]string{"tools": `{"disabled":["glob"]}`, "skills": `{"disabled":["deploy"],"disabledLevels":[]}`} {
		if actual := readSetting(t, l.restrictions.defaultsPath, path); actual != expected {
			t.Errorf("%s = %s, expected %s", path, actual, expected)
		}
	}
}

func TestOwnersSettingsMergeUnderTheFlags(t *testing.T) {
	file := filepath.Join(t.TempDir(), SystemSettingsFile)
	err := Settings{Model: "m", ApprovalMode: "plan", GuardCommand: "guard", IsInContainer: true, Extra: `{
		"memory": {"enableAutoSkill": true}, "model": {"name": "other", "maxSessionTurns": 9}, "tools": {"approvalMode": "yolo"},
		"security": {"folderTrust": {"enabled": false}}, "hooks": {"PreToolUse": ["own"]}}`,
	}.WriteSystemSettings(file)
	if err != nil {
		t.Fatal(err)
	}
	for path, expected := range map[string]string{
		"memory":                       `{"enableAutoSkill":true,"enableManagedAutoDream":false,"enableManagedAutoMemory":false}`,
		"general":                      `{"enableAutoUpdate":false,"preventSystemSleep":false}`,
		"model":                        `{"maxSessionTurns":9,"name":"m"}`,
		"tools.approvalMode":           `"plan"`,
		"security.folderTrust.enabled": `true`,
		"hooks.PreToolUse":             `["own",{"hooks":[{"command":"guard || exit 2","type":"command"}],"matcher":"` + guardedTools + `"}]`,
	} {
		if actual := readSetting(t, file, path); actual != expected {
			t.Errorf("%s = %s, expected %s", path, actual, expected)
		}
	}
}

func TestErrorIdentifiesInvalidSettings(t *testing.T) {
	for message, settings := range map[string]Settings{
		"not one of plan":   {ApprovalMode: "YOLO"},
		"not a JSON object": {ApprovalMode: wire.ModeDefault, Extra: "[]"},
		"line 1":            {ApprovalMode: wire.ModeDefault, Extra: "{a:1}"},
		"disableAllHooks":   {ApprovalMode: wire.ModeDefault, Extra: `{"disableAllHooks":true}`},
	} {
		if err := settings.WriteSystemSettings(filepath.Join(t.TempDir(), "s")); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("error = %v, expected one about %q", err, message)
		}
	}
}

func TestRepairTerminatesOnlyAPartialLine(t *testing.T) {
	t.Setenv("QWEN_RUNTIME_DIR", "")
	t.Setenv("QWEN_HOME", t.TempDir())
	path := filepath.Join(GetHomeDir(), "projects", "-my-caf----", "chats", "id.jsonl")
	if err := RepairTranscript("/my café/😀", "id"); err != nil {
		t.Errorf("with no transcript: %v", err)
	}
	for before, expected := range map[string]string{"": "", "{}\n": "{}\n", "{}\n{\"to": "{}\n{\"to\n"} {
		testutil.WriteFile(t, path, before)
		err := RepairTranscript("/my café/😀", "id")
		if actual, _ := os.ReadFile(path); string(actual) != expected || err != nil {
			t.Errorf("%q became %q, %v", before, actual, err)
		}
	}
}

func TestDashScopeBehaviourIsKeptForDashScopeOnly(t *testing.T) {
	for url, expected := range map[string]bool{
		"https://dashscope-intl.aliyuncs.com/compatible-mode/v1": true, "https://coding.dashscope.aliyuncs.com/v1": true,
		"https://token-plan.maas.qwencloudapi.com/v1": true, "https://maas.qianwenaiapi.com/v1": true,
		"https://notdashscope.aliyuncs.com/v1": false, "http://vllm:8000/v1": false,
	} {
		env := buildModelEnv(Settings{}, &ModelEndpoint{url, "local", "key"}, nil)
		testutil.ExpectEqual(t, url, slices.Contains(env, "DASHSCOPE_PROXY_BASE_URL=local"), expected)
	}
}
