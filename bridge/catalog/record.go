package catalog

import (
	"cmp"
	"slices"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// RecordVersion is the format version of session.json, which bridge/eventlog/README.md describes.
const RecordVersion = 1

// Record is a session's metadata. The session's events are in its event log.
type Record struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	// AgentID is the agent's id for the session. It usually equals ID.
	AgentID   string    `json:"agentSessionId"`
	CreatedAt time.Time `json:"createdAt"`
	// UpdatedAt is when a turn last started or ended, or else CreatedAt.
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
	// TurnError is the end of the last turn, if that failed.
	TurnError *wire.TurnEnd `json:"turnError,omitzero"`
	// PreviousAgentIDs lists the earlier values of AgentID, whose transcripts are deleted with the session.
	PreviousAgentIDs []string `json:"previousAgentSessionIds,omitzero"`
	Title            string   `json:"title,omitzero"`
	TitleSource      string   `json:"titleSource,omitzero"`
	Preview          string   `json:"preview,omitzero"`
	Closed           bool     `json:"closed,omitzero"`
	// StartMode is the approval mode in which the agent last started the session.
	StartMode string `json:"startMode,omitzero"`
	// RebuildCause, if not empty, is why the session AgentID lacks the conversation, which the next prompt must carry.
	RebuildCause string `json:"rebuildCause,omitzero"`
	// HandledDivergenceEventID is the value of journal.Context.DivergenceEventID when the session AgentID was created.
	HandledDivergenceEventID uint64 `json:"handledDivergence,omitzero"`
	// Clients lists the client ids that the session has issued, oldest first.
	Clients []string `json:"clients,omitzero"`
	// Setup holds the client's params of session/new, which are sent again when the session is restored.
	Setup wire.Object `json:"setup,omitzero"`

	// IsDerived means that Read derived some fields, because the file lacks them or IsDamaged is true.
	IsDerived bool `json:"-"`
	// IsDamaged means that the file could not be decoded.
	IsDamaged bool `json:"-"`
}

// NewRecord returns the record of a session that is created now.
func NewRecord(id string, setup wire.Object) Record {
	now := time.Now().UTC().Truncate(time.Millisecond)
	return Record{Version: RecordVersion, ID: id, CreatedAt: now, UpdatedAt: now, Setup: setup}
}

// DisplayName returns the name under which the session is listed.
func (r Record) DisplayName() string { return cmp.Or(r.Title, r.Preview) }

// SortKey returns the session's position in the list.
func (r Record) SortKey() SortKey { return SortKey{UpdatedAt: r.UpdatedAt, ID: r.ID} }

// ListAgentIDs returns every id that the agent has known the session by.
func (r Record) ListAgentIDs() []string {
	if r.AgentID == "" {
		return r.PreviousAgentIDs
	}
	return append(slices.Clip(r.PreviousAgentIDs), r.AgentID)
}

// IsSessionID reports whether id is a UUID in canonical form, and therefore safe as a file name.
func IsSessionID(id string) bool {
	_, err := uuid.Parse(id)
	return err == nil && len(id) == 36
}

// trimForListing removes the fields that a session list does not show.
func (r Record) trimForListing() Record {
	r.Clients, r.Setup = nil, nil
	return r
}
