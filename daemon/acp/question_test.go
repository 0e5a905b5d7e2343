package acp_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

const (
	formClient = `{"clientCapabilities":{"elicitation":{"form":{}}}}`
	// questionScript asks a single-select and a multi-select question as Qwen Code does.
	questionScript = `@call session/request_permission {"toolCall":{"toolCallId":"call","title":"Ask user 2 questions","_meta":{"qwenQuestions":[` +
		`{"header":"Database","question":"Which database?","options":[{"label":"Postgres","description":"A server"},{"label":"SQLite"}]},` +
		`{"question":"Which checks?","multiSelect":true,"options":[{"label":"Lint"},{"label":"Test"},{"label":"Fuzz"}]}]}},` +
		`"options":[{"optionId":"proceed_once","name":"Submit","kind":"allow_once"},{"optionId":"cancel","name":"Cancel","kind":"reject_once"}]}`
)

// expectAgentAnswers checks that the agent has received exactly one ballot, which submits these answers.
func (f *fixture) expectAgentAnswers(database, checks string) {
	f.t.Helper()
	responses := f.agent.ListReceivedFrames("")
	if len(responses) != 1 {
		f.t.Fatalf("the agent received %d responses, expected 1", len(responses))
	}
	expectJSON(f.t, responses[0].Result, "outcome.optionId", `"proceed_once"`)
	expectJSON(f.t, responses[0].Result, "answers", string(wire.MustMarshal(map[string]string{"0": database, "1": checks})))
}

// selectOption answers the one pending permission request, which must have the given title, with the option called name.
func (c *testClient) selectOption(title, name string) {
	c.t.Helper()
	request := c.expectMessages(wire.MethodRequestPermission)[0]
	var params wire.PermissionRequest
	testutil.RequireNoError(c.t, wire.Unmarshal(jsonedit.Get(request, "params"), &params))
	testutil.ExpectEqual(c.t, "title", jsonedit.String(params.ToolCall, "title"), title)
	for _, option := range params.Options {
		if option.Name == name {
			c.respondTo(request, `{"outcome":{"outcome":"selected","optionId":"`+option.OptionID+`"}}`)
			return
		}
	}
	c.t.Fatalf("options = %v, expected one named %q", params.Options, name)
}

func TestFormAnswersReachAgent(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		c := f.createSession(formClient)
		c.sendPrompt("prompt", questionScript)
		form := c.expectMessages(wire.MethodCreateElicitation)[0]
		expectJSON(t, form, "params.requestedSchema.properties.q0", `{"type":"string","title":"Database","description":"Which database?",`+
			`"oneOf":[{"const":"Postgres","title":"Postgres","description":"A server"},{"const":"SQLite","title":"SQLite"}]}`)
		expectJSON(t, form, "params.requestedSchema.properties.q1.type", `"array"`)
		c.respondTo(form, `{"action":"accept","content":{"q0_other":" MySQL ","q1":["Lint","Fuzz"]}}`)
		f.expectAgentAnswers("MySQL", "Lint, Fuzz")
	})
}

func TestPermissionOptionsAnswerQuestionsSequentially(t *testing.T) {
	runOnBothTransports(t, func(_ *testing.T, f *fixture) {
		c := f.createSession(standardClient)
		c.sendPrompt("prompt", questionScript)
		c.selectOption("Which database?", "SQLite")
		c.selectOption("Which checks?", "Fuzz")
		c.selectOption("Which checks?", "Lint")
		c.selectOption("Which checks?", "Done")
		f.expectAgentAnswers("SQLite", "Fuzz, Lint")
	})
}

func TestUnansweredQuestionIsReportedToModel(t *testing.T) {
	for name, leaveUnanswered := range map[string]func(*testClient){
		"timeout": func(*testClient) { time.Sleep(31 * time.Minute) },
		"error response": func(c *testClient) {
			c.sendMessage(string(jsonrpc.AppendError(nil, jsonedit.Get(c.takeMessages()[0], "id"), wire.Errorf(wire.CodeMethodNotFound, "unsupported"))))
		},
		"declined form":       func(c *testClient) { c.respondTo(c.takeMessages()[0], `{"action":"decline"}`) },
		"automatic rejection": func(c *testClient) { c.selectOption("Which database?", "Skip the remaining questions") },
		"automatic approval": func(c *testClient) {
			for range 2 {
				request := c.takeMessages()[0]
				var options []wire.PermissionOption
				testutil.RequireNoError(c.t, wire.Unmarshal(jsonedit.Get(request, "params", "options"), &options))
				c.respondTo(request, `{"outcome":{"outcome":"selected","optionId":"`+options[0].OptionID+`"}}`)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			runOnBothTransports(t, func(t *testing.T, f *fixture) {
				c := f.createSession(standardClient)
				c.sendPrompt("prompt", questionScript)
				leaveUnanswered(c)
				messages := c.takeMessages()
				f.expectAgentAnswers(wire.UnattendedAnswer, wire.UnattendedAnswer)
				expectJSON(t, messages[len(messages)-1], "result.stopReason", `"end_turn"`)
			})
		})
	}
}

func TestClientWithOwnQuestionInterfaceSendsAnswersInBallot(t *testing.T) {
	runOnBothTransports(t, func(_ *testing.T, f *fixture) {
		c := f.createSession(standardClient)
		c.sendPrompt("prompt", questionScript)
		c.respondTo(c.takeMessages()[0], `{"outcome":{"outcome":"selected","optionId":"next"},"answers":{"0":"a","1":"b"}}`)
		f.expectAgentAnswers("a", "b")
	})
}

func TestFollowUpQuestionIsWithdrawnWhenAnotherClientAnswers(t *testing.T) {
	runOnBothTransports(t, func(t *testing.T, f *fixture) {
		c := f.createSession(standardClient)
		c.sendPrompt("prompt", questionScript)
		c.selectOption("Which database?", "SQLite")
		followUp := c.expectMessages(wire.MethodRequestPermission)[0]

		other := f.joinSession(formClient, wire.ResumeSession.Method)
		other.respondTo(other.expectMessages("join", wire.MethodCreateElicitation)[1], `{"action":"accept","content":{"q0":"Postgres"}}`)
		f.expectAgentAnswers("Postgres", wire.UnattendedAnswer)
		withdrawal := c.takeMessages()[1]
		expectJSON(t, withdrawal, "params.requestId", string(jsonedit.Get(followUp, "id")))
	})
}

func TestQuestionWaitsOnlyWhileSomeClientCanAnswer(t *testing.T) {
	for name, test := range map[string]struct {
		// observe returns when the last client has left.
		observe      func(*fixture)
		expectedWait time.Duration
	}{
		"no client": {observe: func(*fixture) {}, expectedWait: 30 * time.Second},
		"subscriber": {expectedWait: 2 * time.Minute, observe: func(f *fixture) {
			c := f.joinSession(standardClient, wire.ResumeSession.Method)
			time.Sleep(10 * time.Minute)
			c.closeSessionStream()
		}},
		"passive status polling": {expectedWait: 30 * time.Second, observe: func(f *fixture) {
			synctest.Wait()
			testutil.Must(f.target.Call(f.t.Context(), http.MethodGet, "/session/"+sessionID+"/status", nil, nil, wire.HeaderPresence, wire.PresencePassive))
		}},
		"status polling": {expectedWait: 2 * time.Minute, observe: func(f *fixture) {
			for range 20 {
				time.Sleep(20 * time.Second)
				testutil.Must(f.target.Call(f.t.Context(), http.MethodGet, "/session/"+sessionID+"/status", nil, nil))
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			runOnTransport(t, rawclient.HTTP, func(t *testing.T, f *fixture) {
				c := f.connectClient(envelopeClient)
				c.sendRequest("new", wire.CreateSession.Method, `{}`)
				c.sendPrompt("prompt", questionScript)
				test.observe(f)
				time.Sleep(test.expectedWait - 10*time.Second)
				testutil.ExpectEqual(t, "early responses to the agent", len(f.agent.ListReceivedFrames("")), 0)
				time.Sleep(20 * time.Second)
				f.expectAgentAnswers(wire.UnattendedAnswer, wire.UnattendedAnswer)
			})
		})
	}
}
