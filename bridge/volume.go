package bridge

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/volume"
)

// NoticeVolumeFull is the code of the notice that a volume has run out of bytes or inodes.
const NoticeVolumeFull = "volume_full"

// volumeCheckInterval is how long the start of a turn relies on a check that found free space.
// The end of a turn always checks, because the turn may have filled the volume.
const volumeCheckInterval = 100 * time.Millisecond

// volumeFailureCodes are the codes of the errors that a full volume can cause.
// The agent rarely names that cause: without inodes, it reports a session as being in use.
var volumeFailureCodes = []string{
	wire.CodeInternal, wire.CodeIOError, wire.CodeAgentError, wire.CodeAgentDied, wire.CodeAgentUnavailable,
}

// volumeReporter notifies users that a volume is full. It checks on demand, so an idle daemon does no work.
type volumeReporter struct {
	dirs []string
	// lastPassedCheck is the time of the latest check if that found free space, and otherwise nil.
	lastPassedCheck atomic.Pointer[time.Time]
	// notifiedTurns holds the turnKey of each open turn that has logged the notice.
	notifiedTurns sync.Map
}

type turnKey struct{ sessionID, promptID string }

func (r *volumeReporter) findExhaustion() *volume.Exhaustion {
	exhaustion := volume.FindExhaustion(r.dirs...)
	if exhaustion == nil {
		r.lastPassedCheck.Store(new(time.Now()))
	} else {
		r.lastPassedCheck.Store(nil)
	}
	return exhaustion
}

func (r *volumeReporter) isCheckDue() bool {
	checkTime := r.lastPassedCheck.Load()
	return checkTime == nil || time.Since(*checkTime) >= volumeCheckInterval
}

func (r *volumeReporter) buildHooks() turn.Hooks {
	return turn.Hooks{
		OnStart: func(info turn.Info) {
			if r.isCheckDue() {
				r.notifyIfExhausted(info)
			}
		},
		OnEnd: func(info turn.Info, end *wire.TurnEnd) {
			defer r.notifiedTurns.Delete(turnKey{info.SessionID, info.PromptID})
			if exhaustion := r.notifyIfExhausted(info); exhaustion != nil && end.Code != "" {
				end.Message = appendVolumeCause(end.Message, exhaustion)
			}
		},
	}
}

// notifyIfExhausted logs at most one notice in each turn. It returns nil if no volume is full.
func (r *volumeReporter) notifyIfExhausted(info turn.Info) *volume.Exhaustion {
	exhaustion := r.findExhaustion()
	if exhaustion == nil {
		return nil
	}
	if _, wasNotified := r.notifiedTurns.LoadOrStore(turnKey{info.SessionID, info.PromptID}, true); !wasNotified {
		info.Notify(wire.Notice{
			Level: wire.NoticeWarning, Source: wire.NoticeSourceDisk, Code: NoticeVolumeFull,
			Message: "Files and this conversation may not be saved, because " + exhaustion.String() + ".",
		})
	}
	return exhaustion
}

// AddVolumeCause returns err with the full volume named in its message, if a
// volume is full and could have caused err. Otherwise it returns err unchanged.
func (b *Bridge) AddVolumeCause(err error) error {
	failure := *wire.AsError(err)
	if !slices.Contains(volumeFailureCodes, failure.Code) {
		return err
	}
	exhaustion := b.volumes.findExhaustion()
	if exhaustion == nil {
		return err
	}
	failure.Message = appendVolumeCause(failure.Message, exhaustion)
	return &failure
}

func appendVolumeCause(message string, exhaustion *volume.Exhaustion) string {
	return message + " (" + exhaustion.String() + ")"
}
