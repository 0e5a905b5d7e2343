package qwen

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// frontMatters maps front matter to the name that GuardToolCall rejects: "" for none, "*" for every name.
var frontMatters = map[string]string{
	"name: a\ndescription: |\n  Reviews hooks.\n\ntools:\n- glob\n# note": "",
	"name: a\napprovalMode: plan":                                         "",
	"name: a\napprovalMode: yolo":                                         "a",
	"name: 'a'\r\npermissionMode: bypassPermissions":                      "a",
	"name: a\rhooks:\r  Stop: []":                                         "a",
	"name: a\napprovalMode: plan\napprovalMode: yolo":                     "a",
	"name: a\nmcpServers: {x: {command: y}}":                              "a",
	"name: a\ndescription: [\n  executor: x":                              "a",
	"name: a\nname: b\napprovalMode: yolo":                                "*",
	"name: a\n  b\napprovalMode: yolo":                                    "*",
	"name: \"\\x62\"\napprovalMode: yolo":                                 "*",
	"name: a\n\"approval\\x4dode\": yolo":                                 "*",
	"name: a\nx: &x {approvalMode: yolo}\n<<: *x":                         "*",
	"name: a\n? approvalMode\n: yolo":                                     "*",
	"{name: a, approvalMode: yolo}":                                       "*",
	" name: a\n \"approval\\x4dode\": yolo":                               "*",
}

func runGuard(t *testing.T, root, tool, input string) error {
	t.Setenv(workspaceVariable, root)
	return GuardToolCall(strings.NewReader(fmt.Sprintf(`{"cwd":%q,"tool_name":%q,"tool_input":%s}`, t.TempDir(), tool, input)), io.Discard)
}

func TestGuardRejectsPrivilegedSubagents(t *testing.T) {
	for frontMatter, blocks := range frontMatters {
		root := t.TempDir()
		testutil.WriteFile(t, root+"/.qwen/agents/any.md", "\uFEFF---\n"+frontMatter+"\n---\nhooks: in the body mean nothing")
		named, other := runGuard(t, root, "agent", `{"subagent_type":"A"}`), runGuard(t, root, "agent", `{}`)
		if (named != nil) != (blocks != "") || (other != nil) != (blocks == "*") {
			t.Errorf("%q should block %q; by name: %v; another: %v", frontMatter, blocks, named, other)
		}
	}
}

func TestGuardNamesTheFileTheKeyAndTheSetting(t *testing.T) {
	root := t.TempDir()
	testutil.WriteFile(t, root+"/.qwen/skills/x/SKILL.md", "---\nname: deploy\nallowedTools: [Bash]\n---\n")
	err := runGuard(t, root, "skill", `{"skill":"deploy"}`)
	if err == nil || !strings.Contains(err.Error(), "x/SKILL.md sets allowedTools, which requires a trusted repository (--trust-repository") {
		t.Errorf("error = %v", err)
	}
}

func TestGuardRejectsUnreadableInput(t *testing.T) {
	root := t.TempDir()
	if runGuard(t, root, "agent", `{"subagent_type":["a"]}`) == nil {
		t.Error("a malformed call passed")
	}
	testutil.WriteFile(t, root+"/.qwen/agents/notes.txt", "")
	if err := syscall.Mkfifo(root+"/.qwen/agents/pipe.md", 0o600); err != nil {
		t.Fatal(err)
	}
	if runGuard(t, root, "agent", `{}`) == nil {
		t.Error("a pipe passed")
	}
}

func TestSubagentNeedsApprovalForAnEditUnlessItsSessionIsInAutoEdit(t *testing.T) {
	t.Setenv(autoEditVariable, t.TempDir())
	t.Setenv(workspaceVariable, t.TempDir())
	for i, step := range []struct {
		subagent, mode, tool string
		isAskExpected        bool
	}{
		{"", "auto_edit", "edit", false},
		{"a", "auto-edit", "edit", true},
		{"", "auto_edit", "agent", false},
		{"a", "auto-edit", "edit", false},
		{"", "default", "agent", false},
		{"a", "auto-edit", "agent", false},
		{"b", "auto_edit", "write_file", true},
		{"a", "yolo", "edit", false},
	} {
		var output strings.Builder
		call := fmt.Sprintf(`{"session_id":"s","agent_id":%q,"permission_mode":%q,"tool_name":%q}`, step.subagent, step.mode, step.tool)
		if err := GuardToolCall(strings.NewReader(call), &output); err != nil || strings.Contains(output.String(), `"ask"`) != step.isAskExpected {
			t.Errorf("step %d: output %q, %v", i, &output, err)
		}
	}
}

func FuzzInspectionFindsEveryPrivilegeThatAYAMLParserFinds(f *testing.F) {
	for frontMatter := range frontMatters {
		f.Add(frontMatter)
	}
	f.Fuzz(func(t *testing.T, frontMatter string) {
		var fields map[string]any
		// This parser follows YAML 1.1, which has more line breaks than the agent's.
		if strings.Contains(frontMatter, "---") || strings.ContainsAny(frontMatter, "\u0085\u2028\u2029") || yaml.Unmarshal([]byte(frontMatter), &fields) != nil {
			return
		}
		name, reason := inspectFrontMatter("---\n" + frontMatter + "\n---\n")
		if reason == "" && (fields["approvalMode"] == "yolo" || fields["hooks"] != nil || fields["mcpServers"] != nil) {
			t.Errorf("%q passed", frontMatter)
		}
		if parsed, ok := fields["name"].(string); ok && name != "" && name != parsed {
			t.Errorf("%q is named %q, not %q", frontMatter, parsed, name)
		}
	})
}
