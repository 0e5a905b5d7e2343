package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

const (
	formatVersion = 1
	// maxStoredTurns limits the turns of all sessions, whose records are held in memory.
	maxStoredTurns = 1000
)

// turnRecord is a finished turn or undo. It is immutable.
type turnRecord struct {
	Version int `json:"version"`
	// Sequence orders the records of all sessions.
	Sequence int `json:"sequence"`
	wire.TurnChanges
	// Failure is why the turn has no checkpoint.
	Failure string `json:"failure,omitzero"`
	// Trees and Snapshot, the whole tree after the turn, are empty if no file changed.
	Trees    gitrepo.TreePair `json:"trees,omitzero"`
	Snapshot string           `json:"snapshot,omitzero"`
	// AmbiguousPaths is sorted.
	AmbiguousPaths []snapshot.Path `json:"ambiguousPaths,omitzero"`
}

func (r *turnRecord) isListed() bool {
	return r.Failure == "" && (r.FileCount > 0 || len(r.Skipped) > 0 || r.Undoes != 0)
}

// storedState is the content of state.json.
type storedState struct {
	Version  int                     `json:"version"`
	Sessions map[string]sessionState `json:"sessions"`
	Running  []*runningTurn          `json:"running,omitzero"`
	// Base is the last recording whose changes have been attributed. It is stored only if a turn is running.
	Base *snapshot.Snapshot `json:"base,omitzero"`
	// ExternalPaths are the files whose changes since Base are no turn's.
	ExternalPaths map[snapshot.Path]bool `json:"externalPaths,omitzero"`
}

type sessionState struct {
	LastTurn int `json:"lastTurn"`
	// LastPrunedTurn is the last turn whose record was dropped for a limit.
	LastPrunedTurn int `json:"lastPrunedTurn,omitzero"`
}

// history holds the stored state and the records of the finished turns.
type history struct {
	dir   string
	state storedState
	// turns is ordered by Sequence. It is nil until loadTurns has succeeded.
	turns []*turnRecord
}

func (h *history) getStatePath() string { return filepath.Join(h.dir, "state.json") }

func (h *history) getTurnPath(number wire.TurnNumber) string {
	return filepath.Join(h.dir, "turns", fmt.Sprintf("%s.%d.json", number.SessionID, number.Turn))
}

// readFile decodes a versioned file. isValid is false if the file is missing, or damaged as by a power loss.
func readFile(path string, value any) (isValid bool, err error) {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	var header struct {
		Version int `json:"version"`
	}
	if _ = wire.Unmarshal(content, &header); header.Version > formatVersion {
		return false, fmt.Errorf("%s has format version %d, and this daemon reads version %d", path, header.Version, formatVersion)
	}
	return wire.Unmarshal(content, value) == nil, nil
}

func writeFile(path string, value any) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return snapshot.ReplaceFile(path, wire.MustMarshal(value))
}

func (h *history) loadState() error {
	isValid, err := readFile(h.getStatePath(), &h.state)
	if !isValid || h.state.Sessions == nil {
		h.state = storedState{Version: formatVersion, Sessions: map[string]sessionState{}}
	}
	return err
}

func (h *history) saveState() error {
	state := h.state
	if len(state.Running) == 0 {
		state.Base = nil
	}
	return writeFile(h.getStatePath(), &state)
}

func (h *history) loadTurns() error {
	if h.turns != nil {
		return nil
	}
	dir := filepath.Join(h.dir, "turns")
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	turns := []*turnRecord{}
	for _, entry := range entries {
		record, path := new(turnRecord), filepath.Join(dir, entry.Name())
		if isValid, err := readFile(path, record); err != nil {
			return err
		} else if !isValid || path != h.getTurnPath(record.TurnNumber) {
			_ = os.Remove(path) // If this fails, the next process tries again.
			continue
		}
		session := h.state.Sessions[record.SessionID]
		session.LastTurn = max(session.LastTurn, record.Turn)
		h.state.Sessions[record.SessionID], turns = session, append(turns, record)
	}
	slices.SortFunc(turns, func(a, b *turnRecord) int { return cmp.Compare(a.Sequence, b.Sequence) })
	h.turns = turns
	return nil
}

func (h *history) allocateNumber(sessionID string) wire.TurnNumber {
	session := h.state.Sessions[sessionID]
	session.LastTurn++
	h.state.Sessions[sessionID] = session
	return wire.TurnNumber{SessionID: sessionID, Turn: session.LastTurn}
}

// releaseNumber reverts the last allocateNumber of a session.
func (h *history) releaseNumber(sessionID string) {
	session := h.state.Sessions[sessionID]
	session.LastTurn--
	h.state.Sessions[sessionID] = session
}

// addTurn keeps record in memory even if it cannot be written.
func (h *history) addTurn(record *turnRecord) error {
	if count := len(h.turns); count > 0 {
		record.Sequence = h.turns[count-1].Sequence + 1
	}
	// A turn is finished twice if the daemon was killed before it saved the state.
	h.turns = append(slices.DeleteFunc(h.turns, func(other *turnRecord) bool { return other.TurnNumber == record.TurnNumber }), record)
	return errors.Join(writeFile(h.getTurnPath(record.TurnNumber), record), h.dropOldestTurns(max(0, len(h.turns)-maxStoredTurns)))
}

func (h *history) dropOldestTurns(count int) (err error) {
	for _, record := range h.turns[:count] {
		session := h.state.Sessions[record.SessionID]
		session.LastPrunedTurn = record.Turn
		h.state.Sessions[record.SessionID] = session
		err = errors.Join(err, os.RemoveAll(h.getTurnPath(record.TurnNumber)))
	}
	h.turns = slices.Delete(h.turns, 0, count)
	return err
}

func (h *history) removeSession(sessionID string) (err error) {
	session, exists := h.state.Sessions[sessionID]
	if !exists {
		return nil
	}
	for turn := session.LastPrunedTurn + 1; turn <= session.LastTurn; turn++ { // The records may not be loaded.
		err = errors.Join(err, os.RemoveAll(h.getTurnPath(wire.TurnNumber{SessionID: sessionID, Turn: turn})))
	}
	h.turns = slices.DeleteFunc(h.turns, func(record *turnRecord) bool { return record.SessionID == sessionID })
	delete(h.state.Sessions, sessionID)
	_ = h.saveState() // A full volume must not prevent the deletion. The entry has only numbers.
	return err
}
