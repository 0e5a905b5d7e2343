package qwen

import (
	"context"
	"fmt"
	"slices"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

const (
	methodRewindSnapshots = "qwen/status/session/rewind_snapshots"
	methodRewind          = "qwen/control/session/rewind"
)

// rewindSnapshot is the point that Qwen Code records when it receives a prompt.
type rewindSnapshot struct {
	PromptID  string    `json:"promptId"`
	Timestamp time.Time `json:"timestamp"`
}

// RewindLastTurn implements agent.Adapter.
func (a Adapter) RewindLastTurn(ctx context.Context, session agent.Session, sentAt time.Time) (bool, error) {
	if !a.HasExtensions(session.Conn) || !canRewindByID(session.Conn.Info.AgentInfo.Version) {
		return false, nil
	}
	result, err := session.CallForObject(ctx, methodRewindSnapshots, nil)
	if err != nil {
		return false, err
	}
	var snapshots []rewindSnapshot
	if err := wire.Unmarshal(result["snapshots"], &snapshots); err != nil {
		return false, fmt.Errorf("decoding the result of %s: %w", methodRewindSnapshots, err)
	}
	// The list lacks a turn that has been compressed into a summary.
	snapshots = slices.DeleteFunc(snapshots, func(s rewindSnapshot) bool { return s.Timestamp.Before(sentAt.Truncate(time.Millisecond)) })
	if len(snapshots) != 1 {
		return false, nil
	}
	_, err = session.Call(ctx, methodRewind, map[string]any{"promptId": snapshots[0].PromptID, "rewindFiles": false})
	return err == nil, err
}

// canRewindByID reports whether version finds a turn in its history by id. Version 0.24
// counts user messages instead, and can then remove turns that were not undone.
func canRewindByID(version string) bool {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	return err == nil && (major > 0 || minor >= 35)
}
