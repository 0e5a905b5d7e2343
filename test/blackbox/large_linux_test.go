package blackbox

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestPromptJustBelowTheBodyLimitRuns(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	for _, transport := range rawclient.Transports {
		c := d.joinSession(transport, d.CreateSession(), joinOptions{RawOnlyBytes: 1 << 20})
		c.expectTurn(strings.Repeat("x", wire.MaxBodyBytes-1000)+" @say read", "read")
	}
	d.expectPeakMemoryBelow(384)
}

func TestAgentUpdateAboveFrameLimitIsReportedMissing(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	s := d.CreateSession()
	c := d.joinSession(rest, s, joinOptions{RawOnlyBytes: 1 << 20})
	c.sendPrompt("", fmt.Sprint("@size ", wire.MaxFrameBytes-1000, " @size ", wire.MaxFrameBytes+1, " @say after"))
	for _, c := range []*client{c, d.joinSession(acpHTTP, s, joinOptions{After: &s.Cursor, RawOnlyBytes: 1 << 20}), d.joinSession(webSocket, s, joinOptions{After: &s.Cursor, RawOnlyBytes: 1 << 20})} {
		frames, _ := c.readUntil(isTurnEnd)
		testutil.ExpectEqual(t, "large chunks", len(filterFrames(frames, func(f frame) bool { return len(f.Raw) > wire.MaxFrameBytes-1000 })), 1)
		testutil.ExpectEqual(t, "the other chunks", joinAgentText(frames), "\n\n[An update is missing here: the agent sent a message over the limit of 64 MiB.]\n\nafter")
	}
	d.expectPeakMemoryBelow(448)
}

func TestOversizedAgentMessageFailsItsRequest(t *testing.T) {
	t.Parallel()
	// The filter pads the agent's messages that hold the word "enormous", and moves their ids to the end.
	filter := `"$0" | while IFS= read -r line; do
		case $line in *session/update*) ;; *enormous*)
			line=$(printf %s "$line" | sed -E 's/("id":[^,]*),(.*)[}]$/\2,\1}/')
			printf %s "${line%%enormous*}"; head -c 67108864 /dev/zero | tr '\0' x; line=${line#*enormous};;
		esac
		printf '%s\n' "$line"
	done`
	d := startDaemonWith(t, testdaemon.Options{Agent: []string{"sh", "-c", filter, testdaemon.BuildFakeAgent(t)}})
	_, c := d.joinNewSession(rest)
	_, end := c.runTurn("@fail enormous")
	answer, _ := c.runTurn(`@call fs/write_text_file {"content":"enormous"}`)
	for _, text := range []string{string(end.Raw), answer} {
		if !strings.Contains(text, "over the limit of 64 MiB") {
			t.Errorf("%s does not name the limit", text)
		}
	}
}

func TestOversizedWebSocketMessageFailsItsRequest(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	_, c := d.joinNewSession(webSocket)
	padding := `{"text":"` + strings.Repeat("x", wire.MaxBodyBytes) + `"}`
	testutil.RequireNoError(t, c.Send(`{"jsonrpc":"2.0","method":"_ask","params":`+padding+`,"id":"last"}`))
	reply := c.waitForEvent(rawclient.Response)
	testutil.ExpectEqual(t, "the request that the rejection answers", reply.ResponseID, "last")
	expectRejection(t, reply.Err, http.StatusRequestEntityTooLarge, wire.CodeBodyTooLarge)

	c.sendPrompt("", "@call _ask {}")
	_, forwarded := c.readUntil(func(f frame) bool { return strings.Contains(string(f.Raw), `"method":"_ask"`) })
	request, err := new(jsonrpc.Scanner).Scan(forwarded.Raw)
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, c.Send(`{"jsonrpc":"2.0","result":`+padding+`,"id":`+string(request.ID)+`}`))
	frames, _ := c.readUntil(isTurnEnd)
	testutil.ExpectEqual(t, "the error to the agent includes the limit", strings.Contains(joinAgentText(frames), "at most 32 MiB"), true)
}

func TestReadersOfALargeEventShareIt(t *testing.T) {
	t.Parallel()
	const size = 8 << 20
	d := startDaemonWithUlimits(t)
	s := d.CreateSession()
	d.Post("/session/"+s.SessionID+"/prompt", buildPromptParams(fmt.Sprint("@size ", size)), nil)
	d.WaitForMetric("turns_completed_total", 1)
	var readers []*client
	for i := range 24 { // Each stalls in the middle of the event.
		readers = append(readers, d.joinSession(rawclient.Transports[i%3], s, joinOptions{After: &s.Cursor, RawOnlyBytes: size + 1000}))
	}
	for _, c := range readers[:3] {
		frames, _ := c.readUntil(isTurnEnd)
		testutil.ExpectEqual(t, "the chunk is whole", joinAgentText(frames) == strings.Repeat("x", size), true)
	}
	d.expectPeakMemoryBelow(128)
}

func TestUploadsShareABudgetThatSmallRequestsDoNotNeed(t *testing.T) {
	t.Parallel()
	d := startDaemonWithUlimits(t)
	large := `{"prompt":[{"type":"text","text":"@nop ` + strings.Repeat("x", wire.SmallBodyBytes) + `"}]}`
	clients := map[rawclient.Transport]*client{}
	for _, transport := range rawclient.Transports {
		_, clients[transport] = d.joinNewSession(transport)
	}
	release := d.ExhaustMemoryBudget()
	for _, c := range clients {
		expectRejection(t, c.sendRawPrompt(d, large), http.StatusServiceUnavailable, wire.CodeMemoryLimit)
		c.sendVote(c.startPermissionRequest(), "allow")
		c.expectAgentReceived("allow")
	}
	d.expectPeakMemoryBelow(384)

	release()
	testutil.WaitUntil(t, "the memory budget is released", func() bool { return clients[rest].sendRawPrompt(d, large) == nil })
}

func TestQueuedPromptsCountAgainstMemoryBudget(t *testing.T) {
	t.Parallel()
	const size = 8 << 20
	d := startDaemonWithUlimits(t, "--max-pending-prompts-per-session", "0")
	s := d.CreateSession()
	path := "/session/" + s.SessionID
	large := string(wire.MustMarshal(buildPromptParams("@nop " + strings.Repeat("x", size-1000))))
	fill := func() (queued int) {
		d.Post(path+"/prompt", buildPromptParams("@wait"), nil)
		var err error
		for ; queued <= memlimit.Bytes/size; queued++ {
			if err = d.Call(http.MethodPost, path+"/prompt", large, nil); err != nil {
				break
			}
		}
		expectRejection(t, err, http.StatusServiceUnavailable, wire.CodeMemoryLimit)
		return queued
	}
	// The last request's body reserves the size of one additional prompt.
	testutil.ExpectEqual(t, "prompts queued", fill(), memlimit.Bytes/size-1)
	d.expectServing()
	testutil.RequireNoError(t, d.Call(http.MethodDelete, path, nil, nil))

	s = d.CreateSession()
	path = "/session/" + s.SessionID
	testutil.ExpectEqual(t, "prompts queued after the first session has closed", fill(), memlimit.Bytes/size-1)
	d.expectPeakMemoryBelow(384)
}

func TestRunningPromptsReleaseMemoryBudget(t *testing.T) {
	t.Parallel()
	const size = 8 << 20
	d := startDaemonWithUlimits(t)
	// The Qwen SDK's request stays open for as long as its turn.
	header, err := d.Target.Call(d.Ctx, http.MethodPost, wire.PathACP, rawclient.EncodeRequest("1", wire.MethodInitialize, object{"clientInfo": object{"name": "qwen-code-sdk"}}), nil)
	testutil.RequireNoError(t, err)
	text := `@wait\n` + strings.Repeat("x", size-1000)
	for i := range memlimit.Bytes/size + 2 {
		prompt := `{"jsonrpc":"2.0","id":2,"method":"session/prompt","params":{"sessionId":"` + d.CreateSession().SessionID + `","prompt":[{"type":"text","text":"` + text + `"}]}}`
		testutil.WaitUntil(t, "one more turn runs", func() bool {
			response, err := d.Target.Do(d.Ctx, http.MethodPost, wire.PathACP, prompt, wire.HeaderConnectionID, header.Get(wire.HeaderConnectionID))
			testutil.RequireNoError(t, err)
			t.Cleanup(func() { _ = response.Body.Close() })
			return d.ReadMetric("qwend_turns") == i+2 // startDaemonWithUlimits runs one turn.
		})
	}
	d.expectPeakMemoryBelow(384)
}

func TestAgentExitReleasesMemoryOfUnreadPrompts(t *testing.T) {
	t.Parallel()
	const size = wire.MaxBodyBytes - 1000
	d := startDaemon(t)
	_, c := d.joinNewSession(rest)
	agent := c.runPIDScript("@pid")
	large := string(wire.MustMarshal(buildPromptParams("@nop " + strings.Repeat("x", size))))
	var paths []string
	for range memlimit.Bytes / size {
		paths = append(paths, "/session/"+d.CreateSession().SessionID+"/prompt")
	}
	testutil.RequireNoError(t, syscall.Kill(agent, syscall.SIGSTOP))
	for _, path := range paths[1:] {
		d.Post(path, large, nil)
	}
	expectRejection(t, d.Call(http.MethodPost, paths[0], large, nil), http.StatusServiceUnavailable, wire.CodeMemoryLimit)
	testutil.RequireNoError(t, syscall.Kill(agent, syscall.SIGKILL))
	d.WaitForMetric("turns_failed_total", len(paths)-1)
	testutil.WaitUntil(t, "the memory budget is released", func() bool { return d.Call(http.MethodPost, paths[0], large, nil) == nil })
}
