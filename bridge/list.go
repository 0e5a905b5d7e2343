package bridge

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
)

const (
	defaultPageSize = 20
	maxPageSize     = 100
	// pageCursorFormat encodes the sort key of a page's last session, so that
	// sessions that are created meanwhile do not shift the next page.
	pageCursorFormat = "%d.%s"
)

// List returns a page of the stored sessions, most recently updated first. It loads no session.
func (o *SessionOperations) List(ctx context.Context, params *wire.ListSessionsParams) (*wire.SessionList, error) {
	if params.Size < 0 {
		return nil, wire.Errorf(wire.CodeInvalidParams, "size must not be negative").With("field", "size")
	}
	size := min(cmp.Or(params.Size, defaultPageSize), maxPageSize)
	query := catalog.Query{Search: strings.TrimSpace(params.Search), Closed: params.Closed, Limit: size + 1} // The extra record shows that a next page exists.
	if params.Cursor != "" {
		after, err := parsePageCursor(params.Cursor)
		if err != nil {
			return nil, err
		}
		query.After = &after
	}
	var loadedRecords []catalog.Record
	for _, s := range o.manager.ListLoaded() {
		loadedRecords = append(loadedRecords, s.Metadata.Record())
	}
	records, err := o.storage.catalog.List(query, loadedRecords)
	if err != nil {
		return nil, err
	}
	list := new(wire.SessionList)
	if len(records) > size {
		records = records[:size]
		list.NextCursor = fmt.Sprintf(pageCursorFormat, records[size-1].UpdatedAt.UnixMilli(), records[size-1].ID)
	}
	for _, record := range records {
		list.Sessions = append(list.Sessions, o.buildListItem(record, wire.CallerFrom(ctx)))
	}
	return list, nil
}

func parsePageCursor(cursor string) (key catalog.SortKey, err error) {
	var updatedAtMs int64
	if _, err := fmt.Sscanf(cursor, pageCursorFormat, &updatedAtMs, &key.ID); err != nil || !catalog.IsSessionID(key.ID) {
		return key, wire.Errorf(wire.CodeInvalidCursor, "cursor must be the nextCursor of an earlier page").With("field", "cursor")
	}
	key.UpdatedAt = time.UnixMilli(updatedAtMs)
	return key, nil
}

// buildListItem takes from memory only what exists only there: clients, running turns and pending requests.
func (o *SessionOperations) buildListItem(record catalog.Record, caller wire.Caller) wire.SessionSummary {
	summary := o.buildStoredSummary(record)
	if s, isLoaded := o.manager.FindLoaded(record.ID); isLoaded {
		s.AddLiveStatus(&summary, caller)
		summary.PendingInteractions = nil // They can contain whole files.
		if !summary.HasActivePrompt {
			record = s.Metadata.Record() // The turn may have ended since record was read.
		}
	}
	summary.DisplayName = record.DisplayName() // TitleSource stays empty for a preview.
	if summary.TurnError = nil; !summary.HasActivePrompt {
		summary.TurnError = record.TurnError
	}
	summary.HasTurnError = summary.TurnError != nil
	return summary
}

// GetStatus returns a session's state.
func (o *SessionOperations) GetStatus(ctx context.Context, params *wire.SessionRef) (*wire.SessionSummary, error) {
	return o.manager.Run(ctx, params.SessionID, func(s *session.Session) (*wire.SessionSummary, error) {
		summary := o.buildStoredSummary(s.Metadata.Record())
		s.AddLiveStatus(&summary, wire.CallerFrom(ctx))
		return &summary, nil
	})
}

func (o *SessionOperations) buildStoredSummary(record catalog.Record) wire.SessionSummary {
	return wire.SessionSummary{
		SessionID: record.ID, WorkspaceCwd: o.options.Workspace.Dir, CreatedAt: record.CreatedAt, UpdatedAt: record.UpdatedAt,
		DisplayName: record.Title, TitleSource: record.TitleSource, Preview: record.Preview, Closed: record.Closed, Damaged: record.IsDamaged,
	}
}
