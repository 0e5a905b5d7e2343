package journal

import (
	"context"
	"errors"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/eventlog"
)

// VisitEvents calls visit for each stored event after afterID, up to lastID. The event is
// valid only during the call. hasGap is true if events are missing through retention or damage.
func (j *Journal) VisitEvents(ctx context.Context, afterID, lastID uint64, visit func(*wire.Event)) (hasGap bool, err error) {
	cursor := j.NewCursor(afterID)
	defer cursor.Close()
	for position := afterID; position < lastID && ctx.Err() == nil; {
		events, err := cursor.Read()
		if gap, ok := errors.AsType[*eventlog.GapError](err); ok {
			position, hasGap = gap.NextID-1, true
		} else if err != nil {
			return hasGap, err
		}
		for i := 0; i < len(events) && events[i].ID <= lastID; i++ {
			visit(&events[i])
		}
		if len(events) > 0 {
			position = events[len(events)-1].ID
		}
	}
	return hasGap, ctx.Err()
}
