package session

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/metadata"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
)

// maxListedErrorLength limits the message of a turn error in a record, which stays in the catalog's index.
const maxListedErrorLength = 1024

// listingSaveDelay keeps the fsync of the record away from the start of a turn, and lets short turns share one write.
const listingSaveDelay = 200 * time.Millisecond

// newListingHooks returns the hooks that store a session's listed time and state in its
// record, so that a list neither reads the log nor depends on whether the session is in memory.
func newListingHooks(m *metadata.Metadata, tasks *syncutil.TaskGroup) turn.Hooks {
	var isSaveScheduled atomic.Bool
	saveAfterDelay := func(ctx context.Context) {
		if syncutil.Sleep(ctx, listingSaveDelay) { // Otherwise the daemon is stopping, which saves the record.
			isSaveScheduled.Store(false)
			m.Save()
		}
	}
	recordTurn := func(info turn.Info, end wire.TurnEnd) {
		m.Update(func(record *catalog.Record) bool {
			record.UpdatedAt, record.TurnError = time.Now().UTC().Truncate(time.Millisecond), nil
			if end.Code != "" {
				message := fmt.Sprintf("%.*s", maxListedErrorLength, end.Message)
				record.TurnError = &wire.TurnEnd{SessionID: info.SessionID, PromptID: info.PromptID, Code: end.Code, Message: message}
			}
			return true
		})
		if !isSaveScheduled.Swap(true) {
			tasks.Go(saveAfterDelay)
		}
	}
	return turn.Hooks{
		// Until the turn ends, the record has the error that applies if the daemon is killed.
		OnStart: func(info turn.Info) { recordTurn(info, turn.NewFailure(turn.ErrDaemonRestarted)) },
		OnEnd:   func(info turn.Info, end *wire.TurnEnd) { recordTurn(info, *end) },
	}
}

// saveRecoveredRecord stores the fields that the catalog had to derive when it read the record,
// before new events change their source. It publishes a notice if the record was damaged.
func saveRecoveredRecord(m *metadata.Metadata, log *journal.Journal) {
	record := m.Record()
	if record.IsDamaged {
		log.AppendNotice("", wire.Notice{
			Level: wire.NoticeWarning, Source: wire.NoticeSourceDisk, Code: "session_record_damaged",
			Message: "The file session.json of this session was damaged and has been rebuilt. The history is intact; the title and the client's MCP servers were reset.",
		})
	}
	if record.IsDerived {
		m.Update(func(record *catalog.Record) bool {
			record.IsDerived, record.IsDamaged = false, false
			return true
		})
		m.SaveInBackground()
	}
}
