package checkpoint

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// interruptionMargin is how long after its session's last event an interrupted turn is assumed to have changed files.
const interruptionMargin = 10 * time.Second

// runningTurn accumulates the changes of a turn or an undo.
type runningTurn struct {
	wire.TurnNumber
	PromptID string     `json:"promptId,omitzero"`
	Actor    wire.Actor `json:"actor,omitzero"`
	undoTarget
	// Failure is why Changes is incomplete.
	Failure  string                       `json:"failure,omitzero"`
	Changes  map[snapshot.Path]fileChange `json:"changes,omitzero"`
	Skipped  []snapshot.Path              `json:"skipped,omitzero"`
	Overlaps []wire.TurnNumber            `json:"overlaps,omitzero"`

	// lastEventTime is set for a turn of an earlier process.
	lastEventTime time.Time
	// startTree, if not empty, is a snapshot's tree that differs from the last recording by exactly Changes.
	startTree string
}

// undoTarget holds the members of wire.TurnChanges that only an undo has.
type undoTarget struct {
	Undoes         int    `json:"undoes,omitzero"`
	UndonePromptID string `json:"undonePromptId,omitzero"`
	IsRedo         bool   `json:"redo,omitzero"`
}

func newUndoTarget(turn *turnRecord) undoTarget {
	if turn.Undoes == 0 {
		return undoTarget{Undoes: turn.Turn, UndonePromptID: turn.PromptID}
	}
	return undoTarget{Undoes: turn.Turn, UndonePromptID: turn.UndonePromptID, IsRedo: !turn.Redo}
}

type fileChange struct {
	Old         gitrepo.Entry `json:"old"`
	New         gitrepo.Entry `json:"new"`
	IsAmbiguous bool          `json:"ambiguous,omitzero"`
}

// addChanges adds the difference between two recordings, which any of candidates may have caused.
func (t *runningTurn) addChanges(changes []gitrepo.Change, skipped []string, candidates []wire.TurnNumber) {
	if t.Changes == nil {
		t.Changes = map[snapshot.Path]fileChange{}
	}
	for _, change := range changes {
		path := snapshot.Path(change.Path)
		total, isKnown := t.Changes[path]
		if !isKnown {
			total.Old = change.Old
		}
		hasExternalEdit := isKnown && total.New != change.Old // It lies between two changes of this turn.
		total.New, total.IsAmbiguous = change.New, total.IsAmbiguous || hasExternalEdit || len(candidates) > 1
		if t.Changes[path] = total; total.Old == total.New {
			delete(t.Changes, path)
		}
	}
	for _, path := range skipped {
		t.Skipped = append(t.Skipped, snapshot.Path(path))
	}
	slices.Sort(t.Skipped)
	t.Skipped = slices.Compact(t.Skipped)
	for _, candidate := range candidates {
		if len(changes) > 0 && candidate != t.TurnNumber && !slices.Contains(t.Overlaps, candidate) {
			t.Overlaps = append(t.Overlaps, candidate)
		}
	}
}

// markLaterChanges marks the files that may have changed after the turn was interrupted, while no daemon ran.
func (t *runningTurn) markLaterChanges(workTree string) {
	for path, change := range t.Changes {
		// The deletion of a file sets the time of its closest remaining directory.
		for filePath := filepath.Join(workTree, string(path)); len(filePath) >= len(workTree); filePath = filepath.Dir(filePath) {
			if info, err := os.Lstat(filePath); err == nil {
				change.IsAmbiguous = change.IsAmbiguous || t.Undoes == 0 && info.ModTime().After(t.lastEventTime.Add(interruptionMargin))
				t.Changes[path] = change
				break
			}
		}
	}
}

func (t *runningTurn) listChanges() (changes []gitrepo.Change) {
	for path, change := range t.Changes {
		changes = append(changes, gitrepo.Change{Path: string(path), Old: change.Old, New: change.New})
	}
	return changes
}

// buildRecord returns the record of the turn, without its trees and its summary.
func (t *runningTurn) buildRecord(endedAt time.Time) *turnRecord {
	record := &turnRecord{Version: formatVersion, Failure: t.Failure, TurnChanges: wire.TurnChanges{
		TurnNumber: t.TurnNumber, PromptID: t.PromptID, EndedAt: endedAt.UnixMilli(), Actor: t.Actor,
		Undoes: t.Undoes, UndonePromptID: t.UndonePromptID, Redo: t.IsRedo,
	}}
	for _, path := range t.Skipped[:min(len(t.Skipped), wire.MaxListedFiles)] {
		record.Skipped = append(record.Skipped, toValidUTF8(string(path)))
	}
	for _, path := range slices.Sorted(maps.Keys(t.Changes)) {
		if t.Changes[path].IsAmbiguous {
			record.AmbiguousPaths, record.Overlaps = append(record.AmbiguousPaths, path), t.Overlaps
		}
	}
	return record
}

func toValidUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
