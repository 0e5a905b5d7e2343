package bridge

import (
	"log/slog"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/eventlog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/bridge/usage"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/setup"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
	"qwenworkspace.dev/qwen-workspaces/internal/snapshot"
)

// Options configures a Bridge. Start from DefaultOptions. A limit or a timeout of zero means none.
type Options struct {
	// StateDir is the directory that stores the sessions. The bridge locks it.
	StateDir string
	// Workspace describes the directory that the agent works in.
	Workspace workspace.Options
	// Setup holds the setup commands. The bridge sets their directories, environment and logger.
	Setup setup.Config
	// ClonedRef is the branch, tag or commit that the workspace was cloned at, or "" for the default branch.
	ClonedRef string
	// ReservedPorts are never forwarded.
	ReservedPorts []int
	// Log limits the event logs.
	Log eventlog.Options

	Agent agent.Factory
	// Adapter translates the agent's extensions to ACP. The default is agent.StandardAdapter.
	Adapter agent.Adapter
	// ManagedModel is true if the daemon supplies the model's credentials, so that clients need not log in.
	ManagedModel bool
	// AllowClientMCP lets clients specify MCP servers, and therefore commands to run.
	AllowClientMCP bool

	// BudgetMonitor, if set, has the credential proxy's token counts.
	BudgetMonitor *usage.BudgetMonitor
	// Hooks extend every turn, in order.
	Hooks []turn.Hooks
	// OnSessionClose, if set, is called when a session leaves the agent: at a close, an eviction or the agent's exit. It may block.
	OnSessionClose func(agent.Session)
	// GetLastOOMKill, if set, provides Activity.LastOOMKill. It must not block.
	GetLastOOMKill func() time.Time
	// IsGitLFSMissing, if set, reports whether the checkout needs git-lfs and the agent lacks it.
	IsGitLFSMissing func() bool
	// OnIdle, if set, is called shortly after the last turn has ended.
	OnIdle func()

	MaxSessions       int
	MaxPendingPrompts int
	// MaxHistoryBytes limits the history in the response to a REST load.
	MaxHistoryBytes int
	// MaxRebuildBytes limits the conversation that is sent to the model when its context is rebuilt. It must not be zero.
	MaxRebuildBytes int
	// MaxCheckpointBytes limits the stored checkpoints. Zero disables them.
	MaxCheckpointBytes int64

	PermissionPolicy wire.PermissionPolicy
	// ConsensusQuorum replaces the simple majority.
	ConsensusQuorum   int
	PermissionTimeout time.Duration
	// NoLocalClients makes every caller remote, for a host on which a tunnel can deliver remote requests to loopback.
	NoLocalClients bool

	// SessionGrace is how long turns with a turn.Waiter continue while their session has no subscriber.
	SessionGrace time.Duration
	// PromptDeadline limits the duration of every turn.
	PromptDeadline time.Duration
	// TurnIdleTimeout fails a turn that has had no output, no running tool and no pending request for this long.
	TurnIdleTimeout time.Duration
	// IdleTimeout unloads a session that is not used.
	IdleTimeout time.Duration

	InitializeTimeout time.Duration
	// CallTimeout limits the wait for the agent's response to any request but a prompt. It is also
	// how long a turn may be silent before the agent is probed, and how long the probe may take.
	CallTimeout time.Duration
	// CancelTimeout is how long the agent may take to end a cancelled turn.
	CancelTimeout  time.Duration
	RestartBackoff time.Duration

	// Audit receives the actions that are not operations, such as slash commands. It may be nil.
	Audit  *audit.Log
	Logger *slog.Logger
}

// DefaultOptions returns the defaults. StateDir, Workspace.Dir and Agent have no default.
func DefaultOptions() Options {
	return Options{
		Log: eventlog.Options{
			MaxLogBytes: eventlog.DefaultMaxLogBytes, MaxTotalBytes: eventlog.DefaultMaxTotalBytes,
			TailEvents: eventlog.DefaultTailEvents,
		},
		MaxSessions:        32,
		MaxPendingPrompts:  5,
		MaxHistoryBytes:    4 << 20,
		MaxCheckpointBytes: snapshot.DefaultMaxBytes,
		MaxRebuildBytes:    192 << 10,
		TurnIdleTimeout:    30 * time.Minute,
		PermissionPolicy:   wire.PolicyFirstResponder,
		PermissionTimeout:  30 * time.Minute,
		SessionGrace:       30 * time.Minute,
		IdleTimeout:        30 * time.Minute,
		InitializeTimeout:  10 * time.Second,
		CallTimeout:        time.Minute,
		CancelTimeout:      10 * time.Second,
		RestartBackoff:     250 * time.Millisecond,
	}
}
