package checkpoint

import (
	"cmp"
	"context"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const defaultListLimit = 100

// ListTurns implements wire.ListTurnChanges.
func (m *Manager) ListTurns(ctx context.Context, params *wire.ListTurnChangesParams) (*wire.TurnChangesList, error) {
	if params.Limit < 0 {
		return nil, wire.Errorf(wire.CodeInvalidParams, "limit must be positive, not %d", params.Limit).With("field", "limit")
	}
	list := new(wire.TurnChangesList)
	return list, m.RunExclusive(ctx, func(tree *WorkTree) error {
		if err := tree.openHistory(ctx); err != nil {
			return err
		}
		for _, turn := range tree.history.listTurns(params.SessionID) {
			if !turn.isListed() {
				continue
			}
			if list.HasMore = len(list.Turns) == cmp.Or(params.Limit, defaultListLimit); list.HasMore {
				break
			}
			list.Turns = append(list.Turns, turn.TurnChanges)
		}
		return nil
	})
}

// openHistory loads the records, and finishes the turns that an earlier process left running.
func (w *WorkTree) openHistory(ctx context.Context) error {
	_, err := w.OpenStore(ctx)
	if err == nil && len(w.interrupted) > 0 {
		_, err = w.Record(ctx)
	}
	return err
}

// listTurns returns copies of the records of a session, or of all sessions, newest first and with UndoneBy set.
func (h *history) listTurns(sessionID string) (turns []turnRecord) {
	undoneBy := map[wire.TurnNumber]int{}
	for _, record := range slices.Backward(h.turns) {
		if sessionID != "" && record.SessionID != sessionID {
			continue
		}
		turn := *record
		// An undo that is in effect reverts its target. An undone undo restores its own target's state, which needs no entry.
		if turn.UndoneBy = undoneBy[turn.TurnNumber]; turn.Undoes != 0 && turn.UndoneBy == 0 {
			undoneBy[wire.TurnNumber{SessionID: turn.SessionID, Turn: turn.Undoes}] = turn.Turn
		}
		turns = append(turns, turn)
	}
	return turns
}

// selectTurn returns the turn that selector names. Its record has no trees if it changed no file.
func (h *history) selectTurn(selector wire.TurnSelector) (*turnRecord, error) {
	if selector.Turn < 0 {
		return nil, wire.Errorf(wire.CodeInvalidParams, "turn must be positive, not %d", selector.Turn).With("field", "turn")
	}
	if selector.SessionID == "" && len(h.turns) == 0 {
		return nil, wire.Errorf(wire.CodeTurnNotFound, "no turn has changed a file")
	} else if selector.SessionID == "" && selector.Turn != 0 {
		selector.SessionID = h.turns[len(h.turns)-1].SessionID
	}
	for _, turn := range h.listTurns(selector.SessionID) {
		if turn.Turn != selector.Turn && (selector.Turn != 0 || turn.Undoes != 0 || turn.UndoneBy != 0) {
			continue
		}
		if turn.Failure != "" { // An older turn is never selected in its place.
			return nil, wire.Errorf(wire.CodeTurnNotFound, "the changes of turn %d were not recorded: %s", turn.Turn, turn.Failure)
		}
		return &turn, nil
	}
	number, session := wire.TurnNumber(selector), h.state.Sessions[selector.SessionID]
	switch {
	case number.SessionID == "":
		return nil, wire.Errorf(wire.CodeTurnNotFound, "every turn that changed a file is undone")
	case number.Turn == 0:
		return nil, wire.Errorf(wire.CodeTurnNotFound, "session %.64s has no turn that changed a file and is not undone", number.SessionID)
	case number.Turn > session.LastTurn:
		return nil, wire.Errorf(wire.CodeTurnNotFound, "session %.64s has no turn %d: it has %d", number.SessionID, number.Turn, session.LastTurn)
	case number.Turn <= session.LastPrunedTurn:
		return nil, wire.Errorf(wire.CodeTurnNotFound, "the checkpoints of turn %d were deleted to limit their size", number.Turn)
	case slices.ContainsFunc(h.state.Running, func(turn *runningTurn) bool { return turn.TurnNumber == number }):
		return nil, wire.Errorf(wire.CodeTurnRunning, "turn %d is still running", number.Turn)
	}
	return &turnRecord{TurnChanges: wire.TurnChanges{TurnNumber: number}}, nil
}
