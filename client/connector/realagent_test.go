//go:build conformance

package connector_test

import (
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func newRealAgentFixture(t *testing.T) (*fixture, *demomodel.Model) {
	model := new(demomodel.Model)
	server := httptest.NewServer(model)
	t.Cleanup(server.Close)
	return newFixture(t, testdaemon.Options{
		Agent: []string{}, Env: []string{"QWEND_MODEL_API_KEY=none"},
		Flags: []string{"--model", "demo", "--model-base-url", server.URL + "/v1", "--initialize-timeout-ms", "60000"},
	}), model
}

func TestEditorWorksWithTheRealAgent(t *testing.T) {
	f, model := newRealAgentFixture(t)
	remote := f.daemon.Workspace

	t.Log("An edit shows the editor's paths, and its permission request survives disconnects.")
	e := f.startConnectorWithSession(connector.Options{})
	id := e.sendPrompt("@write " + remote + "/a.txt hello")
	request := e.readUntil(wire.MethodRequestPermission)
	f.expectSubstrings(string(jsonedit.Get(request, "params", "toolCall", "content")), fmt.Sprintf(`"path":"%s/a.txt"`, e.workDir))
	f.expectSubstrings(string(jsonedit.Get(request, "params", "toolCall", "locations")), fmt.Sprintf(`"path":"%s/a.txt"`, e.workDir))
	f.proxy.ResetConnections()
	e.sendResult(request, `{"outcome":{"outcome":"selected","optionId":"proceed_once"}}`)
	f.proxy.ResetConnections()
	f.expectSubstrings(string(e.readResponse(id)), "end_turn")
	f.expectSubstrings(string(testutil.Must(os.ReadFile(filepath.Join(remote, "a.txt")))), "hello")

	t.Log("The model gets a file that only the editor has, and the workspace's copy of one that both have.")
	createFile(remote, "both é.txt", "the workspace's copy")
	createFile(e.workDir, "both é.txt", "stale")
	response := e.runTurnWithLinks("file://"+createFile(e.workDir, "mine.txt", "only the editor's"), "file://"+e.workDir+"/both%20%C3%A9.txt")
	var requestText strings.Builder
	for _, request := range model.Requests() {
		for _, message := range request.Messages {
			requestText.WriteString(message.Text())
		}
	}
	for _, expected := range []string{"only the editor's", "the workspace's copy"} {
		if !strings.Contains(requestText.String(), expected) {
			t.Errorf("the model did not receive %q; response = %s", expected, response)
		}
	}

	t.Log("The session continues in the next daemon.")
	f.daemon.Stop()
	f.daemon.Start()
	f.expectSubstrings(e.runTurn("@history"), "a.txt")

	t.Log("With local files, the agent reads the editor's buffer.")
	e = f.startConnectorWithSession(connector.Options{LocalFiles: true})
	e.onMessage = func(message jsontext.Value) {
		if jsonedit.String(message, "method") == "fs/read_text_file" {
			e.sendResult(message, fmt.Sprintf(`{"content":"unsaved text of %s"}`, jsonedit.String(message, "params", "path")))
		}
	}
	f.expectSubstrings(e.runTurn("@read "+remote+"/a.txt"), "unsaved text of "+e.workDir+"/a.txt")
}

func TestEditorAnswersQuestionsAcrossDisconnects(t *testing.T) {
	const (
		options = `"multiSelect":false,"options":[{"label":"Postgres","description":"a"},{"label":"SQLite","description":"b"}]`
		prompt  = `@tool ask_user_question {"questions":[{"header":"Live","question":"Live?",` + options + `},{"header":"Test","question":"Test?",` + options + `}]}`
	)
	f, _ := newRealAgentFixture(t)

	t.Log("An editor with elicitation gets one form.")
	e := f.startConnector(connector.Options{})
	e.callMethod(wire.MethodInitialize, `{"protocolVersion":1,"clientCapabilities":{"elicitation":{"form":{}}}}`)
	e.createSession()
	id := e.sendPrompt(prompt)
	form := e.readUntil("elicitation/create")
	var properties wire.Object
	testutil.RequireNoError(t, wire.Unmarshal(jsonedit.Get(form, "params", "requestedSchema", "properties"), &properties))
	f.proxy.ResetConnections()
	e.sendResult(form, fmt.Sprintf(`{"action":"accept","content":{%q:"SQLite"}}`, slices.Min(slices.Collect(maps.Keys(properties)))))
	f.expectSubstrings(string(e.readResponse(id))+e.getAgentTextSince(0), "end_turn", "SQLite")
	testutil.ExpectEqual(t, "form count", strings.Count(strings.Join(e.transcript, ""), "elicitation/create"), 1)

	t.Log("Any other editor gets one permission request per question.")
	e = f.startConnectorWithSession(connector.Options{})
	id = e.sendPrompt(prompt)
	for _, label := range []string{"Postgres", "SQLite"} {
		request := e.readUntil(wire.MethodRequestPermission)
		var choices []wire.PermissionOption
		testutil.RequireNoError(t, wire.Unmarshal(jsonedit.Get(request, "params", "options"), &choices))
		index := slices.IndexFunc(choices, func(choice wire.PermissionOption) bool { return strings.Contains(choice.Name, label) })
		f.proxy.ResetConnections()
		e.sendResult(request, fmt.Sprintf(`{"outcome":{"outcome":"selected","optionId":%q}}`, choices[index].OptionID))
	}
	f.expectSubstrings(string(e.readResponse(id))+e.getAgentTextSince(0), "end_turn", "Postgres", "SQLite")
	testutil.ExpectEqual(t, "request count", strings.Count(strings.Join(e.transcript, ""), wire.MethodRequestPermission), 2)
}
