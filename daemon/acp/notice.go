package acp

import (
	"fmt"
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/noticetext"
)

// buildNoticeUpdate renders notice as one session/update: ACP's own notice if the client
// supports that, and otherwise an agent message. ACP's notices are not part of a history,
// so a load always gets the agent message. key distinguishes notice within its session.
func buildNoticeUpdate(rc renderContext, key string, notice wire.Notice) message {
	update := map[string]any{"_meta": map[string]any{"qwen": map[string]any{"notice": notice}}}
	if rc.conn.params.SupportsNotices && !rc.isHistory {
		update["sessionUpdate"], update["severity"], update["title"] = wire.UpdateNotice, notice.Level, notice.Message
	} else {
		update["sessionUpdate"], update["messageId"], update["content"] = wire.UpdateAgentChunk, "notice-"+key, wire.TextBlock(noticetext.FormatMarkdown(notice))
	}
	return buildSessionUpdate(rc.sessionID, update)
}

// buildGapUpdate renders the events that resync reports missing as a notice.
func buildGapUpdate(rc renderContext, resync wire.Resync) message {
	notice := wire.Notice{SessionID: rc.sessionID, Level: wire.NoticeWarning, Source: wire.NoticeSourceDisk, Code: "events_lost"}
	switch first, last := resync.LastDeliveredID+1, resync.EarliestAvailableID-1; {
	case resync.Reason == wire.ResyncEpochReset:
		notice.Message = "The session's log lost its latest events, so the transcript starts again from the beginning."
	case first == last:
		notice.Message = fmt.Sprintf("Event %d of this session is missing: it was damaged on disk, or deleted to limit the log's size.", first)
	default:
		notice.Message = fmt.Sprintf("Events %d to %d of this session are missing: they were damaged on disk, or deleted to limit the log's size.", first, last)
	}
	return buildNoticeUpdate(rc, "gap-"+strconv.FormatUint(resync.EarliestAvailableID, 10), notice)
}
