package modelcontext

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strings"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
)

const (
	// UndoTag starts the text block that reports undos to the model.
	UndoTag = "<workspace-undo>"

	undoInstructions = "What you remember of these files is out of date: read them again before you edit them. " +
		"Do not repeat an undone change unless the user asks for it."
	maxRewindableTurns = 32
)

// rewindStack holds the last turns of the agent's session that can be removed from its context. It does its own locking.
type rewindStack struct {
	mu    sync.Mutex
	turns []sentTurn
}

type sentTurn struct {
	promptID string
	sentAt   time.Time
}

func (s *rewindStack) clearPrompts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turns = nil
}

func (s *rewindStack) pushPrompt(promptID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turns = journal.AppendBounded(s.turns, sentTurn{promptID, time.Now()}, maxRewindableTurns)
}

// popIfLast removes the turn promptID, if it is the last turn.
func (s *rewindStack) popIfLast(promptID string) (sentAt time.Time, isLast bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.turns) - 1
	if isLast = last >= 0 && s.turns[last].promptID == promptID; isLast {
		sentAt, s.turns = s.turns[last].sentAt, s.turns[:last]
	}
	return sentAt, isLast
}

// HandleTurnStartLocked records a turn that reaches the agent. A rewind must lose nothing but undone turns,
// so it never passes a command, a turn that the agent started, or a prompt that had a preamble.
func (k *Keeper) HandleTurnStartLocked(info turn.Info) {
	if info.IsCommand || info.Prompt == nil || info.PromptID == k.preamblePromptID {
		k.rewindable.clearPrompts()
	} else {
		k.rewindable.pushPrompt(info.PromptID)
	}
}

// buildUndoPreamble rewinds the model's context past the undone turns at its end, and reports the other pending undos.
func (k *Keeper) buildUndoPreamble(ctx context.Context, info turn.Info) turn.Preamble {
	undos := k.config.Journal.State.ListPendingUndos()
	for len(undos) > 0 && k.rewindUndoneTurn(ctx, info, undos[0]) {
		undos = undos[1:]
	}
	if len(undos) == 0 || info.IsCommand { // The agent recognizes a command only at the start of a prompt.
		return turn.Preamble{}
	}
	lines := []string{UndoTag}
	for _, undo := range undos {
		lines = append(lines, describeUndo(undo))
	}
	lines = append(lines, undoInstructions, "</workspace-undo>\n")
	return turn.Preamble{Block: wire.TextBlock(strings.Join(lines, "\n")), OnSend: func() { k.preamblePromptID = info.PromptID }}
}

func (k *Keeper) rewindUndoneTurn(ctx context.Context, info turn.Info, undo journal.Undo) (isRewound bool) {
	if undo.IsPartial || undo.IsRedo {
		return false
	}
	sentAt, isLast := k.rewindable.popIfLast(undo.UndonePromptID)
	if !isLast {
		return false
	}
	ctx, cancel := agent.WithCallTimeout(ctx, k.config.CallTimeout)
	defer cancel()
	isRewound, err := k.config.Adapter.RewindLastTurn(ctx, info.Agent, sentAt)
	if err != nil {
		k.config.Journal.Logger.Warn("Could not rewind the model's context", "error", err)
	}
	if !isRewound {
		k.rewindable.clearPrompts()
		return false
	}
	info.Notify(wire.Notice{
		Level: wire.NoticeInfo, Source: wire.NoticeSourceContext, Code: journal.NoticeContextRewound,
		Message: "The undone turn was removed from the model's context. It remains in the transcript.",
	})
	return true
}

// describeUndo returns one line for the model. The paths are JSON with escaped angle brackets, so that none can close a tag.
func describeUndo(undo journal.Undo) string {
	action := "undid the file changes of one of your earlier turns"
	if undo.IsRedo {
		action = "restored the file changes of one of your earlier turns, which had been undone"
	}
	paths, _ := json.Marshal(undo.Paths, jsontext.EscapeForHTML(true), jsontext.AllowInvalidUTF8(true)) // Strings always encode.
	line := fmt.Sprintf("The user %s. That changed these files: %s", action, paths)
	if unlistedCount := undo.FileCount - len(undo.Paths); unlistedCount > 0 {
		line += fmt.Sprintf(" and %d more", unlistedCount)
	}
	return line + "."
}
