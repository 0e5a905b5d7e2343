package connector

import (
	"fmt"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync/syncclient"
)

// syncMessages turns reports into notices. A conflict or an error that persists is shown once for each prompt.
type syncMessages struct {
	shownConflicts []string
	shownError     string
}

func (m *syncMessages) startPrompt() { *m = syncMessages{} }

func (m *syncMessages) buildNotices(report syncclient.Report, err error, isCommand bool) (notices []wire.Notice) {
	addNotice := func(level wire.NoticeLevel, format string, args ...any) {
		notices = append(notices, wire.Notice{Level: level, Message: fmt.Sprintf(format, args...)})
	}
	for _, message := range report.Notices {
		addNotice(wire.NoticeInfo, "%s", message)
	}
	var paths, descriptions []string
	for _, conflict := range report.Conflicts {
		paths, descriptions = append(paths, conflict.Path), append(descriptions, fmt.Sprintf("%s (%s)", conflict.Path, conflict.Reason))
	}
	if len(paths) > 0 && !slices.Equal(paths, m.shownConflicts) {
		addNotice(wire.NoticeWarning, "Sync conflict in %s. Both sides are unchanged. Edit a side until they merge, "+
			"or keep one with /sync local FILE or /sync workspace FILE; without FILE, for all conflicts.", syncclient.AbbreviateList(descriptions))
	}
	m.shownConflicts = paths
	switch {
	case err != nil && err.Error() != m.shownError:
		m.shownError = err.Error()
		addNotice(wire.NoticeWarning, "Your files are not synced with the workspace: %v.", err)
	case err == nil && isCommand:
		addNotice(wire.NoticeInfo, "Synced. Files sent: %d, received: %d, in conflict: %d.", report.SentCount, report.ReceivedCount, len(paths))
	}
	return notices
}
