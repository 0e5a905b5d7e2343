// Package modelcontext keeps the model's context equal to the session's transcript.
//
// Normally the agent restores a session from its own files. If it cannot, or if
// those files are known to differ from the transcript, the agent's session is
// replaced by a new session, and the next prompt carries the conversation from
// the event log. A notice in that turn announces the rebuild.
package modelcontext

import (
	"context"
	"errors"
	"fmt"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/metadata"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
)

// Codes of this package's notices, besides those that package journal declares.
const (
	NoticeRebuilt         = "context_rebuilt"
	NoticeRebuildDeferred = "context_rebuild_deferred"
)

// Config holds the dependencies of a Keeper.
type Config struct {
	Journal  *journal.Journal
	Metadata *metadata.Metadata
	Adapter  agent.Adapter
	// Hooks has the commands whose turns are not part of the model's context.
	Hooks []turn.Hooks
	// MaxHistoryBytes limits the conversation that a prompt carries. Older turns are omitted.
	MaxHistoryBytes int
	// CallTimeout limits a rewind.
	CallTimeout time.Duration
}

// Keeper tracks whether the agent's session holds the conversation. The methods
// whose names end in Locked require the session's lock.
type Keeper struct {
	config Config

	// historyPromptID is the running turn whose prompt carries the conversation, or "".
	historyPromptID string
	// preamblePromptID is the last turn whose prompt had a preamble.
	preamblePromptID string
	hasToolCall      bool // Since the conversation was sent.
	// isAgentSessionObsolete is true from a command that clears the context until its turn ends.
	isAgentSessionObsolete bool
	rewindable             rewindStack
}

// NewKeeper returns a Keeper.
func NewKeeper(config Config) *Keeper { return &Keeper{config: config} }

// CheckAgentTranscript returns why the agent must not restore the session from its own files, or nil. It reads those files.
func (k *Keeper) CheckAgentTranscript() error {
	record, state := k.config.Metadata.Record(), k.config.Journal.State
	switch {
	case record.RebuildCause != "":
		return errors.New(record.RebuildCause)
	case state.Context().DivergenceEventID != record.HandledDivergenceEventID:
		return errIncompleteTranscript
	}
	return k.config.Adapter.VerifyTranscript(record.AgentID, state.ListTurnResults())
}

var errIncompleteTranscript = errors.New("its stored transcript is incomplete")

// MigrateClearedContext schedules a rebuild if the log has a command that cleared the context, but no
// NoticeContextCleared, as in a session that an earlier release stored. The agent would otherwise
// restore the cleared conversation. It reads the whole log, and does not save the record.
func (k *Keeper) MigrateClearedContext(ctx context.Context) error {
	log := k.config.Journal
	if log.State.Context().StartEventID != 0 {
		return nil
	}
	detector, isCleared := clearDetector{adapter: k.config.Adapter}, false
	_, err := log.VisitEvents(ctx, 0, log.Head().LastEventID, func(event *wire.Event) {
		isCleared = isCleared || detector.isClearEvent(event)
	})
	if isCleared {
		k.config.Metadata.Update(func(record *catalog.Record) bool {
			record.RebuildCause = "its stored transcript has the conversation from before /clear"
			return true
		})
	}
	return err
}

// HandleBindLocked records the agent's id for the session. replacementCause is
// not nil if the agent's session is a new session that replaces an earlier session.
func (k *Keeper) HandleBindLocked(agentSessionID string, replacementCause error) {
	state := k.config.Journal.State
	k.rewindable.clearPrompts()
	k.config.Metadata.Update(func(record *catalog.Record) bool {
		if record.AgentID == agentSessionID && replacementCause == nil {
			return false
		}
		record.AgentID, record.HandledDivergenceEventID = agentSessionID, state.Context().DivergenceEventID
		if replacementCause != nil && state.HasEndedTurns() {
			record.RebuildCause = fmt.Sprintf("%.300s", replacementCause)
		}
		return true
	})
}

// HandleRecordingFailureLocked records that the agent has stopped saving the session. promptID may be empty.
func (k *Keeper) HandleRecordingFailureLocked(promptID string) {
	log := k.config.Journal
	if log.State.Context().DivergenceEventID != k.config.Metadata.Record().HandledDivergenceEventID {
		return // The agent's session will be replaced anyway.
	}
	log.AppendNotice(promptID, wire.Notice{
		Level: wire.NoticeWarning, Source: wire.NoticeSourceContext, Code: journal.NoticeRecordingFailed,
		Message: "The agent could not write its own transcript, and no longer saves this session. " +
			"The model keeps its context for now. After a restart, the context will be rebuilt from the session's event log.",
	})
}

// HandleContextClearedLocked records that a command in the turn promptID has cleared the model's context.
func (k *Keeper) HandleContextClearedLocked(promptID string) {
	k.isAgentSessionObsolete = true
	k.config.Journal.AppendNotice(promptID, wire.Notice{
		Level: wire.NoticeInfo, Source: wire.NoticeSourceContext, Code: journal.NoticeContextCleared,
		Message: "The model's context starts here. Earlier messages remain only in the transcript.",
	})
}

// RecordToolCallLocked records that the model has called a tool, which proves that it received the running prompt.
func (k *Keeper) RecordToolCallLocked() { k.hasToolCall = true }

// HandleTurnEndLocked reports whether the agent's session must be replaced before the next turn. That
// follows a command that cleared the context, because the agent then records under an id that the
// daemon does not know, and a failed attempt to send the conversation, which the agent may or may not have kept.
func (k *Keeper) HandleTurnEndLocked(promptID string, end *wire.TurnEnd) (needsReplacement bool) {
	needsReplacement, k.isAgentSessionObsolete = k.isAgentSessionObsolete, false
	if promptID != k.historyPromptID {
		return needsReplacement
	}
	k.historyPromptID = ""
	if !k.hasToolCall && (end.Code != "" || end.StopReason == wire.StopCancelled) {
		return true
	}
	k.finishRebuild()
	return needsReplacement
}

// IsPreambleNeeded reports whether the agent's session lacks the conversation, or has not learned of an undo.
func (k *Keeper) IsPreambleNeeded() bool {
	return k.config.Metadata.Record().RebuildCause != "" || len(k.config.Journal.State.ListPendingUndos()) > 0
}

func (k *Keeper) finishRebuild() {
	k.config.Metadata.Update(func(record *catalog.Record) bool {
		record.RebuildCause = ""
		return true
	})
	k.config.Metadata.SaveInBackground()
}

// BuildPreamble returns what must precede the prompt of a turn: the conversation if a rebuild
// is pending, and otherwise a report of the pending undos. It may read the log, or call the agent.
func (k *Keeper) BuildPreamble(ctx context.Context, info turn.Info) (turn.Preamble, error) {
	log, cause := k.config.Journal, k.config.Metadata.Record().RebuildCause
	if cause == "" {
		return k.buildUndoPreamble(ctx, info), nil
	}
	history := conversation{maxBytes: k.config.MaxHistoryBytes, hooks: k.config.Hooks, clears: clearDetector{adapter: k.config.Adapter}, excludedPromptID: info.PromptID}
	hasGap, err := log.VisitEvents(ctx, log.State.Context().StartEventID, log.Head().LastEventID, history.addEvent)
	if err != nil {
		return turn.Preamble{}, fmt.Errorf("reading the event log to rebuild the model's context: %w", err)
	}
	history.isTruncated = history.isTruncated || hasGap
	notice := wire.Notice{Level: wire.NoticeWarning, Source: wire.NoticeSourceContext, Code: NoticeRebuilt}
	switch {
	case !history.hasMessages() && !history.isTruncated:
		undos := k.buildUndoPreamble(ctx, info)
		return turn.Preamble{Block: undos.Block, OnSend: func() {
			if k.finishRebuild(); undos.OnSend != nil {
				undos.OnSend()
			}
		}}, nil
	case info.IsCommand: // The agent recognizes a command only at the start of a prompt.
		notice.Code, notice.Message = NoticeRebuildDeferred, fmt.Sprintf("The agent could not restore this session (%s). "+
			"This command runs without the earlier conversation, which is sent to the model with the next prompt that is not a command.", cause)
		return turn.Preamble{OnSend: func() { info.Notify(notice) }}, nil
	}
	notice.Message = fmt.Sprintf("The agent could not restore this session (%s), so the model's context was rebuilt from the transcript. "+
		"Tool output is shortened, and reasoning and attachments are omitted.", cause)
	if history.isTruncated {
		notice.Message += " Some earlier messages are missing, because they exceed the size limit or are no longer in the log."
	}
	return turn.Preamble{Block: wire.TextBlock(history.formatText()), OnSend: func() {
		k.historyPromptID, k.hasToolCall, k.preamblePromptID = info.PromptID, false, info.PromptID
		info.Notify(notice)
	}}, nil
}
