package chaos

import (
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

// sessionLog is a session's events, and a summary of each turn.
type sessionLog struct {
	events []rawclient.Frame // The id of each is its index plus one.
	turns  map[string]*turn
}

type turn struct {
	started     bool
	chunkCount  int
	lastChunkID uint64
	end         rawclient.Frame
}

// checkLog checks the log's own invariants, and checks it against runCounts, the number of times
// that the agent received each prompt.
func (r *Run) checkLog(s *session, runCounts map[string]int) sessionLog {
	log := sessionLog{events: r.readHistory(s), turns: map[string]*turn{}}
	running, pending := "", map[string]bool{}
	for i, e := range log.events {
		require := func(condition bool, violation string) {
			if !condition {
				r.t.Errorf("%s: %v", violation, e)
			}
		}
		if e.ID != uint64(i+1) {
			r.t.Fatalf("seed %d: event %d of the log is %v", r.Seed, i+1, e)
		}
		if log.turns[e.PromptID] == nil {
			log.turns[e.PromptID] = &turn{}
		}
		t := log.turns[e.PromptID]

		switch e.Type {
		case wire.EventTurnStarted:
			require(running == "" && !t.started && t.end.ID == 0, "a turn starts twice, after its end or inside another")
			running, t.started = e.PromptID, true
		case wire.EventTurnComplete, wire.EventTurnError:
			require(t.end.ID == 0, "a turn ends twice")
			require(e.ResultCode != wire.StopEndTurn || t.chunkCount == r.prompts[e.PromptID].chunkCount && runCounts[e.PromptID] == 1, "a turn is complete, but lacks chunks")
			if t.end = e; running == e.PromptID {
				require(len(pending) == 0, "a turn ends with a permission request pending")
				running = ""
			}
		case wire.EventPermissionRequest:
			require(running != "" && e.PromptID == running && !pending[e.RequestID], "a request is outside its turn, or repeated")
			pending[e.RequestID] = true
		case wire.EventPermissionResolved:
			require(pending[e.RequestID] && e.Outcome != "not-offered", "a request is resolved twice, or with an option that it lacks")
			delete(pending, e.RequestID)
		case wire.EventSessionUpdate:
			require(running != "" && e.PromptID == running && e.Text != fakeagent.ReplayedText, "an update is outside its turn")
			if e.Update == wire.UpdateAgentChunk {
				t.lastChunkID = e.ID
			}
			if chunk, ok := fakeagent.ParseChunk(e.Text); ok && !strings.HasPrefix(e.Text, "@") {
				t.chunkCount++
				require(chunk.Tag == running && chunk.Number == t.chunkCount, "a chunk is out of order")
			}
		}
	}
	for name, t := range log.turns {
		// An earlier copy of a rejected prompt can still arrive, and no client waits for its end.
		if name != "" && (t.end.ID == 0 && !r.prompts[name].rejected.Load() || runCounts[name] > 1 || runCounts[name] == 1 && !t.started) {
			r.t.Errorf("the prompt %s ran %d times; started: %v, end: %v", name, runCounts[name], t.started, t.end)
		}
	}
	return log
}

// checkAgainstLog compares the frames that the client received with log.
func (c *client) checkAgainstLog(log sessionLog) {
	for _, s := range c.observations {
		if t := log.turns[s.promptID]; s.kind.EndsTurn() && (t == nil || t.lastChunkID > s.after || !hasSameResult(s, t.end)) {
			c.reportError("the end of %s (%s) came after event %d, but the log has %+v", s.promptID, s.resultCode, s.after, t)
		}
		switch {
		case s.id == 0:
		case s.id <= s.after || s.id > uint64(len(log.events)):
			c.reportError("received event %d after %d, and the log has %d", s.id, s.after, len(log.events))
		default:
			c.checkEvent(s, log.events[s.after:s.id])
		}
	}
}

// checkEvent checks s against events, which run from the client's cursor to s.
func (c *client) checkEvent(s observation, events []rawclient.Frame) {
	last := len(events) - 1
	if e := events[last]; e.Type != s.kind || hashContent(e) != s.text {
		c.reportError("received a different %s instead of %v", s.kind, e)
	}
	for _, e := range events[:last] {
		// ACP does not echo a client's own prompt, and replays only pending permission requests.
		ownEcho := e.Update == wire.UpdateUserChunk && e.Originator == c.id
		if s.overREST || !ownEcho && e.Type != wire.EventPermissionRequest {
			c.reportError("never received %v", e)
		}
	}
}

func hasSameResult(s observation, end rawclient.Frame) bool {
	return s.kind == end.Type && s.resultCode == end.ResultCode
}
