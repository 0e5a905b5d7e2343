package blackbox

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestBurstArrivesCompleteInOrderAndBeforeReply(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		_, c := startDaemon(t).joinNewSession(transport)
		c.sendPrompt("burst", "@chunks 50000")
		frames, end := c.readUntil(isTurnEnd)
		expectChunks(t, frames, 50_000)
		testutil.ExpectEqual(t, "the end", end.ResultCode, wire.StopEndTurn)
		testutil.ExpectEqual(t, "the end is the reply", end.ResponseID != "", transport != rest)
	})
}

func TestClientDisconnectsOnOneTransportAndResumesOnAnother(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, first rawclient.Transport) {
		d := startDaemon(t, "--event-ring-size", "16")
		s, c := d.joinNewSession(first)
		wait, open := d.NewGate()
		c.sendPrompt("p", "@chunks 10"+wait+"@chunks 2000")
		before, _ := c.readUntil(isChunk)
		c.Close()
		open()
		d.WaitForMetric("turns_completed_total", 1)
		log := d.ReadHistory(s.SessionID)

		for _, second := range rawclient.Transports {
			rejoined := d.joinSession(second, s, joinOptions{After: &c.cursor})
			after, _ := rejoined.readUntil(isTurnEnd)
			expectChunks(t, append(slices.Clone(before), after...), 2010)
			if !slices.EqualFunc(after, log[c.cursor.LastEventID:], func(a, b frame) bool { return a.ID == b.ID && a.Text == b.Text }) {
				t.Errorf("%s does not return the log's events under their ids", second)
			}
			expected := map[rawclient.Transport]wire.EventType{rest: wire.EventReplayComplete, acpHTTP: wire.EventReplayComplete, webSocket: rawclient.Response}
			if marker := rejoined.readFrame(); marker.Type != expected[second] || marker.ID != 0 {
				t.Errorf("on %s, the replay is followed by %v", second, marker)
			}
		}
	})
}

func TestCursorThatCannotBeContinuedGetsAResyncFirst(t *testing.T) {
	runOnEachTransport(t, func(t *testing.T, transport rawclient.Transport) {
		d := startDaemon(t, "--max-session-log-bytes", "65536")
		s, c := d.joinNewSession(rest)
		for range 20 {
			c.runTurn("@chunks 20")
		}
		testutil.WaitUntil(t, "the oldest segment is pruned", func() bool { return d.ReadHistory(s.SessionID)[0].Type == wire.EventResyncRequired })

		for cursor, reason := range map[wire.Cursor]string{
			{LastEventID: c.cursor.LastEventID, Epoch: "another"}:   wire.ResyncEpochReset,
			{LastEventID: c.cursor.LastEventID + 1, Epoch: s.Epoch}: wire.ResyncEpochReset,
			{LastEventID: 1, Epoch: s.Epoch}:                        wire.ResyncEvicted,
		} {
			rejoined := d.joinSession(transport, s, joinOptions{After: &cursor})
			if first := rejoined.readFrame(); first.Type != wire.EventResyncRequired || first.ID != 0 || first.Reason != reason {
				t.Errorf("the cursor %v first received %v, expected a resync for %s", cursor, first, reason)
			}
			rejoined.readUntil(func(f frame) bool { return f.ID == c.cursor.LastEventID })
		}
	})
}

func TestMalformedCursorIsRejectedOnBothStreams(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	s := d.CreateSession()
	for _, transport := range []rawclient.Transport{rest, acpHTTP} {
		for _, cursor := range []string{"x", "-1", "+1", "1.0", "1e3", "0x1", "1 2", "9007199254740992"} {
			_, err := d.tryJoinSession(transport, s, joinOptions{Headers: []string{wire.HeaderLastEventID, cursor}})
			expectRejection(t, err, http.StatusBadRequest, wire.CodeInvalidCursor)
		}
	}
}

func TestTurnSurvivesRepeatedConnectionResets(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	proxy := testdaemon.NewProxy(t, d.URL)
	proxy.ResetConnectionsEvery(time.Second)
	views := map[rawclient.Transport]chan []frame{}
	for _, transport := range rawclient.Transports {
		s, view := d.CreateSession(), make(chan []frame, 1)
		views[transport] = view
		go func() {
			view <- runTurnWithReconnects(d.withProxy(proxy), transport, s, "@say "+string(transport)+" @chunks 200 10ms @ask @chunks 200 10ms")
		}()
	}
	for transport, view := range views {
		frames := <-view
		expectChunks(t, frames, 400)
		testutil.ExpectEqual(t, "the end", frames[len(frames)-1].ResultCode, wire.StopEndTurn)
		testutil.ExpectEqual(t, "allowed requests", len(filterFrames(frames, func(f frame) bool { return f.Text == "permission: allow" })), 1)
		testutil.ExpectEqual(t, "runs", d.CountPromptRuns("@say "+string(transport)+" @chunks 200 10ms @ask @chunks 200 10ms"), 1)
	}
	if proxy.ResetCount() < 3 {
		t.Errorf("the proxy reset only %d connections", proxy.ResetCount())
	}
}

// runTurnWithReconnects completes a turn as a correct client does: after each disconnect it resumes
// from its cursor, and resends the prompt with the same idempotency key.
func runTurnWithReconnects(d *fixture, transport rawclient.Transport, s wire.Session, script string) (frames []frame) {
	for cursor := s.Cursor; d.Ctx.Err() == nil; {
		c, err := d.tryJoinSession(transport, s, joinOptions{After: &cursor})
		if err != nil {
			continue
		}
		for err = c.Prompt("p", script); err == nil; {
			var f frame
			f, err = c.Next()
			frames, cursor.LastEventID = append(frames, f), max(cursor.LastEventID, f.ID)
			if f.Type == wire.EventPermissionRequest {
				err = c.Vote(f.RequestID, "allow")
			} else if isTurnEnd(f) {
				return frames
			}
		}
		c.Close()
	}
	return append(frames, frame{})
}
