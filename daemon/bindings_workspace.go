package daemon

import (
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
)

func bindWorkspaceOperations(w *workspace.Workspace) []operation.Binding {
	return []operation.Binding{
		operation.Bind(wire.ReadFile, w.Files.Read),
		operation.Bind(wire.ReadFileBytes, w.Files.ReadBytes),
		operation.Bind(wire.StatFile, w.Files.Stat),
		operation.Bind(wire.ListDirectory, w.Files.List),
		operation.Bind(wire.Glob, w.Files.Glob),

		operation.Bind(wire.GetMemory, w.GetMemory),
		operation.Bind(wire.WriteMemory, w.WriteMemory),
		operation.Bind(wire.InitWorkspace, w.Init),
		operation.Bind(wire.ListSubagents, w.ListSubagents),
		operation.Bind(wire.CreateSubagent, w.CreateSubagent),
		operation.Bind(wire.GetSubagent, w.GetSubagent),
		operation.Bind(wire.UpdateSubagent, w.UpdateSubagent),
		operation.Bind(wire.DeleteSubagent, w.DeleteSubagent),
		operation.Bind(wire.ToggleTool, w.ToggleTool),

		operation.Bind(wire.GetMCP, w.GetMCP),
		operation.Bind(wire.GetMCPTools, w.GetMCPTools),
		operation.Bind(wire.RestartMCP, w.RestartMCP),
		operation.Bind(wire.GetTools, w.GetTools),
		operation.Bind(wire.GetSkills, w.GetSkills),
		operation.Bind(wire.GetProviders, w.GetProviders),
		operation.Bind(wire.GetEnv, w.GetEnv),
		operation.Bind(wire.GetPreflight, w.GetPreflight),

		operation.Bind(wire.GetAuthStatus, w.GetAuthStatus),
		operation.Bind(wire.StartDeviceFlow, w.Login.Start),
		operation.Bind(wire.GetDeviceFlow, w.Login.Get),
		operation.Bind(wire.CancelDeviceFlow, w.Login.Cancel),
	}
}
