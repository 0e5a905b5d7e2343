package daemon

import (
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
)

// bindDevelopmentOperations binds what a developer would otherwise need a shell for.
func bindDevelopmentOperations(b *bridge.Bridge) []operation.Binding {
	return []operation.Binding{
		operation.Bind(wire.RunCommand, b.Commands.Run),
		operation.Bind(wire.GetCommand, b.Commands.Get),
		operation.Bind(wire.CancelCommand, b.Commands.Cancel),
		operation.Bind(wire.Push, b.Pushes.Push),
		operation.Bind(wire.GetPushStatus, b.Pushes.GetStatus),
		operation.Bind(wire.ExportChanges, b.ExportChanges),
		operation.Bind(wire.GetExportSource, b.GetExportSource),
		operation.Bind(wire.ListPorts, b.Ports.ListPorts),
		operation.Bind(wire.ForwardPort, b.Ports.CheckPort),
	}
}

// addByteStream adds to rest the variant of binding's route that streams bytes instead of JSON, if it has one.
func (s *Server) addByteStream(binding operation.Binding, rest handler) handler {
	switch binding.Operation {
	case wire.ExportChanges.Operation:
		return s.addExportStream(rest)
	case wire.ForwardPort.Operation:
		return s.addTunnel(rest)
	}
	return rest
}
