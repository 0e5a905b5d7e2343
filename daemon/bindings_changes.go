package daemon

import (
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
)

func bindChangeOperations(b *bridge.Bridge) []operation.Binding {
	return []operation.Binding{
		operation.Bind(wire.ListTurnChanges, b.Checkpoints.ListTurns),
		operation.Bind(wire.GetTurnDiff, b.Checkpoints.GetTurnDiff),
		operation.Bind(wire.GetWorkspaceDiff, b.Checkpoints.GetWorkspaceDiff),
		operation.Bind(wire.Undo, b.UndoTurn),
		operation.Bind(wire.WriteFile, b.WriteFile),
		operation.Bind(wire.EditFile, b.EditFile),
	}
}
