//go:build conformance

package realagent

import (
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// expectApprovalsAreAudited runs a command that creates "approved" and a write of "confidential" to notes.txt, as a named user.
func expectApprovalsAreAudited(t *testing.T, options testdaemon.Options, commandPrompt, writePrompt string) {
	grants := testdaemon.NewGrantsFile(t)
	token := grants.Add(wire.Identity{User: "alice", Role: wire.RoleDeveloper})
	options.Flags, options.Workspace = []string{"--grants-file", grants.Path}, t.TempDir()
	f := newFixture(t, options)
	f.client.Close()
	f.client, f.approvedTools = client.New(client.NewREST(client.Config{Resolver: client.Static(f.URL, token)})), []string{anyTool}
	sessionID := f.createSession(t, "")
	f.runTurn(t, sessionID, commandPrompt)
	f.runTurn(t, sessionID, strings.ReplaceAll(writePrompt, "$WORKSPACE", f.Workspace))
	f.Stop()

	var votes string
	for line := range strings.Lines(f.Output()) {
		if strings.Contains(line, `"user":"alice","role":"developer","action":"voteInSession","outcome":"succeeded"`) {
			votes += line
		}
	}
	for _, expected := range []string{`"command":"touch approved"`, `"path":"` + f.Workspace + `/notes.txt"`} {
		if !strings.Contains(votes, expected) {
			t.Errorf("the audit lines of votes lack %s:\n%s", expected, votes)
		}
	}
	testutil.ExpectEqual(t, "the output has the file's content", strings.Contains(f.Output(), "confidential"), false)
}

func TestAuditLineNamesWhatQwenCodeWasAllowedToDo(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		expectApprovalsAreAudited(t, testdaemon.Options{Agent: agent}, "@shell touch approved",
			`@tool write_file {"file_path":"$WORKSPACE/notes.txt","content":"confidential"}`)
	})
}

func TestAuditLineNamesWhatOpenCodeWasAllowedToDo(t *testing.T) {
	t.Parallel()
	expectApprovalsAreAudited(t, readOpenCodeSample(t), `@tool bash {"command":"touch approved","description":"Runs"}`,
		`@tool write {"filePath":"$WORKSPACE/notes.txt","content":"confidential"}`)
}
