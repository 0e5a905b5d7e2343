package daemon

import (
	"context"
	"slices"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/version"
)

const statusHealthy = "ok"

// discovery implements the operations that describe the daemon itself.
type discovery struct{ options Options }

func (d *discovery) getHealth(_ context.Context, params *wire.HealthParams) (*wire.Health, error) {
	if !params.Deep {
		return &wire.Health{Status: statusHealthy}, nil
	}
	report := d.options.Bridge.GetReport()
	return &wire.Health{Status: statusHealthy, HealthDetails: &wire.HealthDetails{
		Sessions: report.Sessions, PendingPermissions: report.PendingPermissions, ActivePrompts: report.Turns,
		ConnectedClients: report.Subscribers, ChannelAlive: report.AgentAlive, RecordingDegraded: report.Degraded,
		LastActivityAt: report.LastActive.UTC().Format(time.RFC3339Nano), IdleSinceMs: report.IdleMs,
	}}, nil
}

func (d *discovery) getCapabilities(ctx context.Context, _ *wire.None) (*wire.Capabilities, error) {
	// If the agent cannot start, only the operations that do not need its extensions are advertised.
	agent, _ := d.options.Bridge.Agent.GetInfo(ctx)
	options := d.options.Bridge.Options()
	capabilities := &wire.Capabilities{
		V: 1, ProtocolVersions: wire.ProtocolVersions{Current: "v1", Supported: []string{"v1"}},
		DaemonVersion: version.Version, Mode: "http-bridge", WorkspaceCwd: d.options.Bridge.Dir(),
		Features:   []string{"session_events", "client_identity", "typed_event_schema", "require_auth", "prompt_absolute_deadline", "writer_idle_timeout"},
		Transports: []string{wire.TransportREST},
		Policy:     wire.Policies{Permission: options.PermissionPolicy},
		Limits: wire.Limits{
			MaxPendingPromptsPerSession: options.MaxPendingPrompts, MaxSessionsPerWorkspace: options.MaxSessions,
			SessionRestoreTimeoutMs: options.CallTimeout.Milliseconds(), MaxBodyBytes: wire.MaxBodyBytes, HeartbeatMs: d.options.Heartbeat.Milliseconds(),
		},
	}
	if agent.HasExtensions {
		capabilities.QwenCodeVersion = agent.AgentInfo.Version
	}
	for _, op := range wire.Operations() {
		isDisabled := op == wire.StartDeviceFlow.Operation && options.Workspace.Login.DeviceURL == ""
		if !isDisabled && (agent.HasExtensions || !op.QwenOnly) {
			capabilities.Features = append(capabilities.Features, op.Features...)
		}
	}
	if !d.options.NoACP {
		capabilities.Features, capabilities.Transports = append(capabilities.Features, "acp_http"), append(capabilities.Transports, wire.TransportACPHTTP, wire.TransportACPWS)
	}
	if len(d.options.AllowedOrigins) > 0 {
		capabilities.Features = append(capabilities.Features, "allow_origin")
	}
	slices.Sort(capabilities.Features)
	capabilities.Features = slices.Compact(capabilities.Features)
	return capabilities, nil
}
