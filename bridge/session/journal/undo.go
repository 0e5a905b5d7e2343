package journal

import (
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	maxPendingUndos = 32
	// maxUndoPaths limits the paths that are retained of one undo.
	maxUndoPaths = 20
)

// Undo summarizes a wire.EventTurnUndone.
type Undo struct {
	Turn           int    `json:"turn"`
	Undoes         int    `json:"undoes"`
	UndonePromptID string `json:"undonePromptId,omitzero"`
	// IsRedo is wire.TurnChanges.Redo.
	IsRedo bool `json:"redo,omitzero"`
	// IsPartial is true if some of the turn's changes remain.
	IsPartial bool `json:"partial,omitzero"`
	// Paths holds the first of the FileCount changed files.
	Paths     []string `json:"paths,omitzero"`
	FileCount int      `json:"fileCount"`
}

// ParseUndo summarizes event, which is a wire.EventTurnUndone.
func ParseUndo(event *wire.Event) Undo {
	payload := wire.Payload[wire.TurnChanges](event)
	undo := Undo{
		Turn: payload.Turn, Undoes: payload.Undoes, UndonePromptID: payload.UndonePromptID, IsRedo: payload.Redo,
		IsPartial: len(payload.Skipped) > 0, FileCount: payload.FileCount,
	}
	for _, file := range payload.Files[:min(len(payload.Files), maxUndoPaths)] {
		undo.Paths = append(undo.Paths, file.Path)
	}
	return undo
}

func (d *snapshot) addPendingUndo(undo Undo) {
	isReverted := func(pending Undo) bool { return pending.Turn == undo.Undoes }
	if slices.ContainsFunc(d.PendingUndos, isReverted) && !undo.IsPartial { // The model has missed neither.
		d.PendingUndos = slices.DeleteFunc(d.PendingUndos, isReverted)
	} else {
		d.PendingUndos = AppendBounded(d.PendingUndos, undo, maxPendingUndos)
	}
}

// ListPendingUndos returns the undos that the model has not learned of, oldest first. They
// stop being pending with a rewind, or when a prompt that is not a command completes.
func (s *State) ListPendingUndos() []Undo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.data.PendingUndos)
}
