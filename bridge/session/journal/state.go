package journal

import (
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	// MaxEndedTurns is how many ended turns a session can look up by prompt id.
	MaxEndedTurns = 1024
	// snapshotVersion is the format version of the snapshot at the start of each log segment.
	snapshotVersion = 1
	// maxTurnEndBytes limits the data that is retained of one turn's end.
	maxTurnEndBytes = 4 << 10
)

// State is derived from a session's events and from nothing else, so it cannot
// disagree with what clients received. It implements eventlog.State. Its
// methods may be called concurrently.
type State struct {
	mu   sync.Mutex
	data snapshot
}

// snapshot is the stored form of State.
type snapshot struct {
	Version    int         `json:"version"`
	OpenTurns  []TurnEntry `json:"open,omitzero"`
	EndedTurns []TurnEntry `json:"ended,omitzero"`
	// PendingPermissionIDs lists the permission requests that are not resolved.
	PendingPermissionIDs []string `json:"permissions,omitzero"`
	Context              Context  `json:"context,omitzero"`
	PendingUndos         []Undo   `json:"undos,omitzero"`
	Selection            `json:",embed"`
}

// Codes of the notices that change Context.
const (
	NoticeContextCleared  = "context_cleared"
	NoticeRecordingFailed = "agent_recording_failed"
)

// NoticeContextRewound is the code of the notice that the turn of the oldest pending undo has left the model's context.
const NoticeContextRewound = "context_rewound"

// Context locates the model's context in the log.
type Context struct {
	// StartEventID is the event after which the context starts, or zero.
	StartEventID uint64 `json:"start,omitzero"`
	// DivergenceEventID is the latest event at which the agent's stored transcript stopped following the log, or zero.
	DivergenceEventID uint64 `json:"divergence,omitzero"`
}

// Selection holds the settings that were changed in a session, which are applied again after a restart.
type Selection struct {
	Mode  string `json:"mode,omitzero"`
	Model string `json:"model,omitzero"`
	// Options holds the value of each other configuration option, by id.
	Options wire.Object `json:"options,omitzero"`
}

// TurnEntry locates a turn in the log.
type TurnEntry struct {
	ID string `json:"id"`
	// PrecedingEventID is the id of the last event before the turn's first event.
	PrecedingEventID uint64 `json:"before"`
	// PromptDigest is empty for a prompt without an idempotency key.
	PromptDigest string `json:"digest,omitzero"`
	// IsPrompt is true while a turn is running whose source is wire.SourcePrompt.
	IsPrompt bool `json:"prompt,omitzero"`
	// End is nil while the turn is open. It is the payload of the event EndEventID.
	EndEventID uint64        `json:"endId,omitzero"`
	End        *wire.TurnEnd `json:"end,omitzero"`
}

// Apply implements eventlog.State.
func (s *State) Apply(event *wire.Event) {
	if event.Type == wire.EventSessionUpdate {
		return // The per-event path takes no lock.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data.applyEvent(event)
}

func (d *snapshot) applyEvent(event *wire.Event) {
	switch event.Type {
	case wire.EventPendingPromptAdded:
		d.ensureOpenTurn(event).PromptDigest = wire.Payload[wire.PendingPrompt](event).PromptDigest
	case wire.EventTurnStarted:
		entry, started := d.ensureOpenTurn(event), wire.Payload[wire.TurnStarted](event)
		entry.PromptDigest, entry.IsPrompt = started.PromptDigest, started.Source == wire.SourcePrompt
	case wire.EventTurnUndone:
		d.addPendingUndo(ParseUndo(event))
	case wire.EventNotice:
		switch wire.Payload[wire.Notice](event).Code {
		case NoticeContextCleared:
			d.Context, d.PendingUndos = Context{StartEventID: event.ID, DivergenceEventID: event.ID}, nil
		case NoticeContextRewound:
			d.PendingUndos = d.PendingUndos[min(1, len(d.PendingUndos)):]
		case NoticeRecordingFailed:
			d.Context.DivergenceEventID = event.ID
		}
	case wire.EventTurnComplete, wire.EventTurnError:
		d.endTurn(event)
	case wire.EventPermissionRequest:
		d.PendingPermissionIDs = append(d.PendingPermissionIDs, parseRequestID(event))
	case wire.EventPermissionResolved:
		resolvedID := parseRequestID(event)
		d.PendingPermissionIDs = slices.DeleteFunc(d.PendingPermissionIDs, func(id string) bool { return id == resolvedID })
	case wire.EventApprovalModeChanged:
		if change := wire.Payload[wire.ApprovalModeChanged](event); !change.Inherited {
			d.Mode = change.Next
		}
	case wire.EventModelSwitched:
		d.Model = wire.Payload[wire.ModelSwitched](event).ModelID
	case wire.EventConfigOptionsChanged:
		d.Options = wire.Object{}
		for _, option := range wire.Payload[wire.ConfigOptions](event).ConfigOptions {
			if GetOptionCategory(option) == "" {
				d.Options[option.ID] = option.CurrentValue
			}
		}
	}
}

func (d *snapshot) ensureOpenTurn(event *wire.Event) *TurnEntry {
	entry := findTurn(d.OpenTurns, event.PromptID)
	if entry == nil {
		d.OpenTurns = append(d.OpenTurns, TurnEntry{ID: event.PromptID, PrecedingEventID: event.ID - 1})
		entry = &d.OpenTurns[len(d.OpenTurns)-1]
	}
	return entry
}

func (d *snapshot) endTurn(event *wire.Event) {
	entry, end := *d.ensureOpenTurn(event), wire.Payload[wire.TurnEnd](event)
	if len(event.Data) > maxTurnEndBytes {
		end.Result, end.Message = nil, strings.Clone(end.Message[:min(len(end.Message), maxTurnEndBytes)])
	}
	if entry.IsPrompt && end.Code == "" && end.StopReason != wire.StopCancelled {
		d.PendingUndos = nil
	}
	entry.EndEventID, entry.End, entry.IsPrompt = event.ID, &end, false
	d.OpenTurns = slices.DeleteFunc(d.OpenTurns, func(open TurnEntry) bool { return open.ID == entry.ID })
	d.EndedTurns = AppendBounded(d.EndedTurns, entry, MaxEndedTurns)
}

// Snapshot implements eventlog.State.
func (s *State) Snapshot() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data.Version = snapshotVersion
	return wire.MustMarshal(&s.data)
}

// Restore implements eventlog.State.
func (s *State) Restore(encoded []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data = snapshot{}
	if err := wire.Unmarshal(encoded, &s.data); err != nil {
		return err
	}
	if s.data.Version != snapshotVersion {
		return fmt.Errorf("the session's state has format %d, and this daemon reads %d", s.data.Version, snapshotVersion)
	}
	return nil
}

// FindTurn returns the entry of an open or recently ended turn.
func (s *State) FindTurn(promptID string) (entry TurnEntry, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if match := cmp.Or(findTurn(s.data.OpenTurns, promptID), findTurn(s.data.EndedTurns, promptID)); match != nil {
		return *match, true
	}
	return entry, false
}

// GetLastTurnEnd returns the end of the turn that ended last, or nil.
func (s *State) GetLastTurnEnd() *wire.TurnEnd {
	s.mu.Lock()
	defer s.mu.Unlock()
	if count := len(s.data.EndedTurns); count > 0 {
		return s.data.EndedTurns[count-1].End
	}
	return nil
}

// ListOpenTurns returns the turns that have no end event.
func (s *State) ListOpenTurns() []TurnEntry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.data.OpenTurns)
}

// ListPendingPermissionIDs returns the ids of the permission requests that have no resolution event.
func (s *State) ListPendingPermissionIDs() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.data.PendingPermissionIDs)
}

// ListTurnResults returns the agent's results of the turns that ended after Context.StartEventID, newest first.
func (s *State) ListTurnResults() (results []jsontext.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range slices.Backward(s.data.EndedTurns) {
		if entry.EndEventID > s.data.Context.StartEventID && entry.End.Result != nil {
			results = append(results, entry.End.Result)
		}
	}
	return results
}

// HasEndedTurns reports whether any turn has ended, so that the model may have a context.
func (s *State) HasEndedTurns() bool { return s.GetLastTurnEnd() != nil }

// Context returns the location of the model's context in the log.
func (s *State) Context() Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.data.Context
}

// Selection returns the settings that were changed in the session.
func (s *State) Selection() Selection {
	s.mu.Lock()
	defer s.mu.Unlock()
	selection := s.data.Selection
	selection.Options = maps.Clone(selection.Options)
	return selection
}

// GetOptionCategory returns wire.CategoryMode or wire.CategoryModel for an option that mirrors that setting, and "" otherwise.
func GetOptionCategory(option wire.ConfigOption) string {
	if name := cmp.Or(option.Category, option.ID); name == wire.CategoryMode || name == wire.CategoryModel {
		return name
	}
	return ""
}

func findTurn(entries []TurnEntry, promptID string) *TurnEntry {
	for i := len(entries) - 1; i >= 0; i-- {
		if entries[i].ID == promptID {
			return &entries[i]
		}
	}
	return nil
}

func parseRequestID(event *wire.Event) string {
	return wire.Payload[wire.PermissionResolved](event).RequestID
}

// AppendBounded appends item, and drops the oldest items beyond limit.
func AppendBounded[T any](items []T, item T, limit int) []T {
	items = append(items, item)
	return items[max(0, len(items)-limit):]
}
