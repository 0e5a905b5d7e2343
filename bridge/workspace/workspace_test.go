package workspace_test

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent/qwen"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

type fixture struct {
	*workspace.Workspace
	t       *testing.T
	dir     string // Holds code/ and home/.
	events  []string
	respond func(ctx context.Context, method string) (jsontext.Value, error)
}

func newFixture(t *testing.T, content map[string]string, env ...string) *fixture {
	f := &fixture{t: t, dir: t.TempDir()}
	testutil.RequireNoError(t, os.Mkdir(filepath.Join(f.dir, "code"), 0o755))
	for name, text := range content {
		testutil.RequireNoError(t, os.MkdirAll(filepath.Dir(filepath.Join(f.dir, name)), 0o755))
		testutil.RequireNoError(t, os.WriteFile(filepath.Join(f.dir, name), []byte(text), 0o755))
	}
	var err error
	f.Workspace, err = workspace.New(workspace.Options{
		Dir: f.dir + "/code", Home: f.dir + "/home/.qwen", Env: append(env, "HOME="+f.dir+"/home", "PATH="+f.dir+"/bin"), Agent: f,
		Adapter: qwen.WorkspaceAdapter{},
		Publish: func(e wire.Event) { f.events = append(f.events, string(e.Type)) },
	})
	testutil.RequireNoError(t, err)
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) IsRunning() bool { return true }

func (f *fixture) Call(ctx context.Context, method string, _ any) (jsontext.Value, error) {
	return f.respond(ctx, method)
}

func (f *fixture) expectFile(name, expected string) {
	f.t.Helper()
	if actual, err := os.ReadFile(filepath.Join(f.dir, name)); err != nil || string(actual) != expected {
		f.t.Errorf("%s = %q, %v; expected %q", name, actual, err, expected)
	}
}

func (f *fixture) expectEvents(expected ...string) {
	f.t.Helper()
	if !slices.Equal(f.events, expected) {
		f.t.Errorf("events = %q, expected %q", f.events, expected)
	}
}

func expectCode(t *testing.T, err error, code string) {
	t.Helper()
	if !wire.HasCode(err, code) {
		t.Errorf("actual %#v, expected %s", err, code)
	}
}

func TestNoteIsAppendedToTheNotesSection(t *testing.T) {
	const heading = "## Qwen Added Memories"
	for before, after := range map[string]string{
		"":                                  heading + "\n- new\n",
		"\uFEFF# Rules\r\nBe brief.":        "\uFEFF# Rules\r\nBe brief.\r\n\r\n" + heading + "\r\n- new\r\n",
		heading + "\n- old\n\n# Next\n":     heading + "\n- old\n- new\n\n# Next\n",
		heading + "\n```\n# comment\n```\n": heading + "\n```\n# comment\n```\n- new\n",
		"```\n" + heading + "\n```\n":       "```\n" + heading + "\n```\n\n" + heading + "\n- new\n",
	} {
		f := newFixture(t, map[string]string{"code/QWEN.md": before})
		testutil.RequireNoError(t, testutil.GetError(f.WriteMemory(t.Context(), &wire.WriteMemoryParams{Scope: wire.ScopeWorkspace, Content: new(" \n")})))
		testutil.RequireNoError(t, testutil.GetError(f.WriteMemory(t.Context(), &wire.WriteMemoryParams{Scope: wire.ScopeWorkspace, Content: new("- new\n")})))
		f.expectFile("code/QWEN.md", after)
		f.expectEvents("memory_changed")
	}
}

func TestMemoryIsWrittenToTheFileThatTheAgentReads(t *testing.T) {
	f := newFixture(t, map[string]string{"home/.qwen/settings.json": `{"context":{"fileName":"NOTES.md"}}`, "code/QWEN.md": "unread"})
	testutil.RequireNoError(t, testutil.GetError(f.WriteMemory(t.Context(), &wire.WriteMemoryParams{Scope: wire.ScopeGlobal, Mode: wire.WriteReplace, Content: new("mine")})))
	f.expectFile("home/.qwen/NOTES.md", "mine")
	if memory, _ := f.GetMemory(t.Context(), nil); memory.FileCount != 1 || memory.TotalBytes != 4 || memory.Files[0].Scope != wire.ScopeGlobal {
		t.Errorf("memory = %+v", memory)
	}
}

func TestForcedInitKeepsEachOldMemory(t *testing.T) {
	f := newFixture(t, map[string]string{"code/QWEN.md": "second", "code/QWEN.md.bak": "first"})
	expectCode(t, testutil.GetError(f.Init(t.Context(), &wire.InitWorkspaceParams{})), wire.CodeInitConflict)
	for _, expected := range []string{"overwrote", "noop"} {
		if actual, err := f.Init(t.Context(), &wire.InitWorkspaceParams{Force: true}); err != nil || actual.Action != expected {
			t.Errorf("actual %+v, %v; expected %s", actual, err, expected)
		}
	}
	f.expectFile("code/QWEN.md", "")
	f.expectFile("code/QWEN.md.bak", "first")
	f.expectFile("code/QWEN.md.2.bak", "second")
}

func TestRepositoryCannotRedirectWritesWithLinks(t *testing.T) {
	f := newFixture(t, map[string]string{"home/profile": "mine"})
	testutil.RequireNoError(t, os.Symlink("../home/profile", f.dir+"/code/QWEN.md"))
	testutil.RequireNoError(t, os.Symlink("../home", f.dir+"/code/.qwen"))
	expectCode(t, testutil.GetError(f.Init(t.Context(), &wire.InitWorkspaceParams{Force: true})), wire.CodeInitSymlink)
	expectCode(t, testutil.GetError(f.WriteMemory(t.Context(), &wire.WriteMemoryParams{Scope: wire.ScopeWorkspace, Content: new("x")})), wire.CodeSymlinkEscape)
	expectCode(t, testutil.GetError(f.CreateSubagent(t.Context(), buildSubagentParams("ab", wire.ScopeWorkspace))), wire.CodeSymlinkEscape)
	expectCode(t, testutil.GetError(f.ToggleTool(t.Context(), &wire.ToggleToolParams{ToolName: "edit", Enabled: new(false)})), wire.CodeSymlinkEscape)
	f.expectFile("home/profile", "mine")
}

func buildSubagentParams(name, scope string) *wire.CreateSubagentParams {
	return &wire.CreateSubagentParams{Name: name, Scope: scope, Description: scope, SystemPrompt: "Review the diff."}
}

func TestProjectSubagentShadowsTheUsersAndKeepsItsFormat(t *testing.T) {
	const before = "\uFEFF---\r\nname: Reviewer\r\ndescription: old # Why.\r\ntools: glob, edit\r\n---\r\nReview the diff.\r\n"
	f := newFixture(t, map[string]string{"code/.qwen/agents/other-name.md": before, "code/.qwen/agents/broken.md": "No front matter."})
	ctx, ref := t.Context(), wire.SubagentRef{Name: "reviewer"}
	expectCode(t, testutil.GetError(f.CreateSubagent(ctx, buildSubagentParams("reviewer", wire.ScopeWorkspace))), wire.CodeSubagentExists)
	expectCode(t, testutil.GetError(f.CreateSubagent(ctx, buildSubagentParams("broken", wire.ScopeWorkspace))), wire.CodeSubagentExists)
	testutil.RequireNoError(t, testutil.GetError(f.CreateSubagent(ctx, buildSubagentParams("reviewer", wire.ScopeGlobal))))
	f.expectFile("home/.qwen/agents/reviewer.md", "---\nname: reviewer\ndescription: global\n---\n\nReview the diff.\n")

	for _, expected := range []bool{true, false} {
		saved, err := f.UpdateSubagent(ctx, &wire.UpdateSubagentParams{SubagentRef: ref, Description: new("new")})
		if err != nil || *saved.Changed != expected || !slices.Equal(saved.Agent.Tools, []string{"glob", "edit"}) {
			t.Fatalf("update: %+v, %v", saved, err)
		}
	}
	f.expectFile("code/.qwen/agents/other-name.md", strings.Replace(before, "old", "new", 1))

	list, _ := f.ListSubagents(ctx, nil)
	own := slices.DeleteFunc(list.Agents, func(a wire.Subagent) bool { return a.IsBuiltin })
	if len(own) != 1 || own[0].Level != wire.LevelProject || own[0].SystemPrompt != nil || len(list.Errors) != 1 {
		t.Errorf("list: %+v, errors %+v", own, list.Errors)
	}
	expectCode(t, testutil.GetError(f.DeleteSubagent(ctx, &ref)), wire.CodeInvalidScope)
	testutil.RequireNoError(t, testutil.GetError(f.DeleteSubagent(ctx, &wire.SubagentRef{Name: "reviewer", Scope: wire.ScopeGlobal})))
	testutil.RequireNoError(t, testutil.GetError(f.DeleteSubagent(ctx, &ref)))
	expectCode(t, testutil.GetError(f.GetSubagent(ctx, &ref)), wire.CodeSubagentNotFound)
	expectCode(t, testutil.GetError(f.DeleteSubagent(ctx, &wire.SubagentRef{Name: "explore"})), wire.CodeSubagentReadOnly)
	f.expectEvents("agent_changed", "agent_changed", "agent_changed", "agent_changed")
}

func TestSubagentThatTheAgentWouldNotLoadIsRejected(t *testing.T) {
	f := newFixture(t, nil)
	for _, name := range []string{"../up", "a/b", "a", "a\nb", "-ab", "main", "Explore", strings.Repeat("a", 51)} {
		expectCode(t, testutil.GetError(f.CreateSubagent(t.Context(), buildSubagentParams(name, wire.ScopeWorkspace))), wire.CodeInvalidConfig)
	}
	for _, options := range []wire.SubagentOptions{{Color: "mauve"}, {MaxTurns: -1}, {Tools: []string{" "}}, {Hooks: map[string]any{"Stop": 1}}} {
		p := buildSubagentParams("ab", wire.ScopeWorkspace)
		p.SubagentOptions = options
		expectCode(t, testutil.GetError(f.CreateSubagent(t.Context(), p)), wire.CodeInvalidConfig)
	}
	if entries, _ := os.ReadDir(f.dir + "/code"); len(entries) > 0 {
		t.Errorf("left %v", entries)
	}
}

func TestEnvShowsNamesAndNoValue(t *testing.T) {
	report, _ := newFixture(t, nil, "OPENAI_API_KEY=secret", "https_proxy=http://u:secret@proxy", "MINE=secret").GetEnv(t.Context(), nil)
	text := string(wire.MustMarshal(report))
	for _, name := range []string{"OPENAI_API_KEY", "HTTPS_PROXY", "MINE"} {
		if !strings.Contains(text, `"name":"`+name+`","present":true`) || strings.Contains(text, "secret") {
			t.Errorf("expected %s and no value in %s", name, text)
		}
	}
}

func TestPreflightReportsWhileTheAgentIsDown(t *testing.T) {
	f := newFixture(t, map[string]string{"bin/git": "#!/bin/sh\necho git version 2.50.1\n"})
	f.respond = func(context.Context, string) (jsontext.Value, error) {
		return nil, wire.Errorf(wire.CodeAgentUnavailable, "no agent")
	}
	report, err := f.GetPreflight(t.Context(), nil)
	testutil.RequireNoError(t, err)
	actual := ""
	for _, cell := range report.Cells {
		actual += fmt.Sprintf("%s=%s ", cell.Kind, cell.Status)
	}
	if actual != "node_version=warning cli_entry=warning workspace_dir=ok ripgrep=warning git=ok npm=warning " ||
		report.Cells[4].Detail["version"] != "2.50.1" || len(report.Errors) != 1 {
		t.Errorf("report = %+v", report)
	}
}

func TestMCPRestartOutlivesItsCallerAndPublishesEachOutcome(t *testing.T) {
	f := newFixture(t, nil)
	f.respond = func(ctx context.Context, _ string) (jsontext.Value, error) {
		if deadline, _ := ctx.Deadline(); ctx.Err() != nil || time.Until(deadline) < 4*time.Minute {
			t.Errorf("deadline %v, %v", deadline, ctx.Err())
		}
		return jsontext.Value(`{"serverName":"db","entries":[{"entryIndex":0,"restarted":true},{"entryIndex":1,"restarted":false,"reason":"in_flight"}]}`), nil
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	testutil.RequireNoError(t, testutil.GetError(f.RestartMCP(cancelled, &wire.RestartMCPParams{ServerName: "db"})))
	f.expectEvents("mcp_server_restarted", "mcp_server_restart_refused")
}

func TestAgentReadsAndWritesFilesInTheirOwnFormat(t *testing.T) {
	f := newFixture(t, map[string]string{"code/marked": "\uFEFFa\r\nb\r\nc", "code/gbk": "\xd6\xd0", "code/huge": strings.Repeat("x", 9<<20)})
	call := func(method, name, more string) (string, error) {
		result, err := f.HandleFS(t.Context(), "fs/"+method+"_text_file", fmt.Appendf(nil, `{"path":%q%s}`, filepath.Join(f.dir, name), more))
		return string(wire.MustMarshal(result)), err
	}
	const expected = `{"content":"b\r","_meta":{"bom":true,"encoding":"utf-8","lineEnding":"crlf","originalLineCount":3}}`
	if actual, err := call("read", "code/marked", `,"line":2,"limit":1`); actual != expected {
		t.Errorf("read = %s, %v", actual, err)
	}
	expectCode(t, testutil.GetError(call("read", "code/none", "")), wire.CodePathNotFound)
	expectCode(t, testutil.GetError(call("read", "code/gbk", "")), wire.CodePathOutside)
	expectCode(t, testutil.GetError(call("read", "code/huge", "")), wire.CodePathOutside)

	testutil.RequireNoError(t, testutil.GetError(call("write", "code/marked", `,"content":"z\r\n"`)))
	f.expectFile("code/marked", "\uFEFFz\r\n")
	testutil.RequireNoError(t, testutil.GetError(call("write", "code/gbk", `,"content":"文\n","_meta":{"encoding":"gb18030","lineEnding":"crlf"}`)))
	f.expectFile("code/gbk", "\xce\xc4\r\n")
	testutil.RequireNoError(t, testutil.GetError(call("write", "home/.qwen/plans/new.md", `,"content":""`)))
	f.expectFile("home/.qwen/plans/new.md", "")
}

func TestAgentCannotReadTheDaemonsEnvironmentThroughIt(t *testing.T) {
	w, err := workspace.New(workspace.Options{Dir: t.TempDir(), Env: []string{"HOME=/"}})
	testutil.RequireNoError(t, err)
	defer w.Close()
	_, err = w.HandleFS(t.Context(), "fs/read_text_file", jsontext.Value(`{"path":"/proc/self/environ"}`))
	expectCode(t, err, wire.CodePathOutside)
}
