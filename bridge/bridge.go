// Package bridge is the entry point of every session operation. It wires the
// agent process (package agent) to the sessions (package session), and holds no
// session state itself.
//
// README.md traces a prompt through these packages, and has the lock order.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"qwenworkspace.dev/qwen-workspaces/bridge/activity"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/eventlog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/binding"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/permission"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/bridge/usage"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/checkpoint"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/commands"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/ports"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/push"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/setup"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/syncserver"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/terminal"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
	"qwenworkspace.dev/qwen-workspaces/internal/volume"
)

// subscriberDrainTimeout is how long subscribers have to read the last events during Close.
const subscriberDrainTimeout = 2 * time.Second

// Bridge holds a workspace's sessions. Its methods, and those of its fields, may be called concurrently.
type Bridge struct {
	// The operations, by subject.
	Sessions    *SessionOperations
	Turns       *TurnOperations
	Settings    *SettingsOperations
	Agent       *AgentOperations
	Activity    *activity.Tracker
	Setup       *setup.Runner
	Usage       *usage.Recorder
	Commands    *commands.Runner
	Checkpoints *checkpoint.Manager
	Sync        *syncserver.Server
	Pushes      *push.Pusher
	Ports       *ports.Loopback

	options    Options
	storage    *storage
	volumes    *volumeReporter
	manager    *session.Manager
	supervisor *agent.Supervisor
	workspace  *workspace.Workspace
	terminals  *terminal.Manager
	budget     *memlimit.Budget
	tasks      *syncutil.TaskGroup
	closeOnce  sync.Once
}

// New opens the state directory and starts the agent in the background.
func New(options Options) (_ *Bridge, err error) {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	options.Workspace.StateDir = options.StateDir
	if options.Adapter == nil {
		options.Adapter = agent.StandardAdapter{}
	}
	volumes := &volumeReporter{dirs: volume.DeduplicateDirs(options.Workspace.Dir, options.StateDir, options.Workspace.Home)}
	options.BudgetMonitor = cmp.Or(options.BudgetMonitor, new(usage.BudgetMonitor))
	// Last, so that the other hooks have finished with a turn's error message.
	options.Hooks = append(slices.Clone(options.Hooks), volumes.buildHooks(), options.BudgetMonitor.BuildHooks())
	b := &Bridge{options: options, volumes: volumes, Activity: activity.NewTracker(options.OnIdle), budget: memlimit.New(), tasks: syncutil.NewTaskGroup()}
	if b.storage, err = openStorage(options); err != nil {
		return nil, err
	}
	workspaceOptions, agentClient := options.Workspace, new(workspaceAgent)
	workspaceOptions.Agent, workspaceOptions.Publish, workspaceOptions.Logger = agentClient, b.publishEvent, options.Logger
	if b.workspace, err = workspace.New(workspaceOptions); err != nil {
		return nil, errors.Join(err, b.storage.close())
	}
	b.terminals = terminal.New(b.Dir(), options.Workspace.Env, b.Activity.Touch)
	b.Setup = startSetup(&options, b.Activity.Touch)
	b.Commands, b.Pushes, b.Ports = b.newCommandRunner(), b.newPusher(), b.newLoopback()
	b.Checkpoints = b.newCheckpointManager()
	b.Sync = b.newSyncServer()
	b.Usage = usage.NewRecorder(options.StateDir, options.BudgetMonitor, options.Logger)
	b.options.Hooks = append([]turn.Hooks{b.Usage.BuildHooks(), newSetupHooks(b.Setup), newCheckpointHooks(b.Checkpoints, options.Audit)}, b.options.Hooks...)

	server := &agentRequestServer{workspace: b.workspace, terminals: b.terminals, tasks: b.tasks}
	server.router = agent.NewRouter(agent.RouterOptions{ServeRequest: server.serveRequest, OnOrphan: b.terminals.ReleaseSession, Logger: options.Logger})
	b.supervisor = agent.NewSupervisor(agent.SupervisorOptions{
		Factory: options.Agent, Adapter: options.Adapter, Handler: server.router, Logger: options.Logger,
		InitializeTimeout: options.InitializeTimeout, ProbeTimeout: options.CallTimeout, Backoff: options.RestartBackoff,
	})
	agentClient.supervisor = b.supervisor
	b.manager = session.NewManager(b.buildManagerConfig(server))
	b.Checkpoints.Start(func(ctx context.Context) { _, _ = b.Setup.Wait(ctx) })

	b.Sessions = &SessionOperations{
		options: &b.options, manager: b.manager, storage: b.storage, workspace: b.workspace, checkpoints: b.Checkpoints,
		connectAgent: b.supervisor.Connect, sharedSessionSlot: semaphore.NewWeighted(1),
	}
	b.Turns = &TurnOperations{manager: b.manager, budget: b.budget}
	b.Settings = &SettingsOperations{manager: b.manager, persistMode: b.workspace.PersistApprovalMode}
	b.Agent = &AgentOperations{options: &b.options, manager: b.manager, supervisor: b.supervisor, router: server.router, workspace: b.workspace}
	return b, nil
}

func (b *Bridge) buildManagerConfig(server *agentRequestServer) session.Config {
	options := &b.options
	return session.Config{
		Store: b.storage.catalog,
		OpenLog: func(id string, state eventlog.State) (journal.Log, error) {
			log, err := b.storage.logs.Open(id, state)
			return journal.FileLog{Log: log}, err
		},
		Binding: binding.Shared{
			Connect: b.supervisor.Connect, Router: server.router, Closer: binding.NewCloser(b.tasks, b.releaseAgentSession, options.Logger),
			Dir: b.Dir(), AllowClientMCP: options.AllowClientMCP, CallTimeout: options.CallTimeout,
		},
		Adapter: options.Adapter, Activity: b.Activity, ServeRequest: server.handleRequest, ListTerminalCommands: b.terminals.ListRunningCommands,
		Hooks: options.Hooks, OnUsage: b.Usage.RecordUsage, Tasks: b.tasks, Audit: options.Audit, Logger: options.Logger,

		MaxSessions: options.MaxSessions, IdleTimeout: options.IdleTimeout,
		TurnLimits: turn.Limits{
			MaxPendingPrompts: options.MaxPendingPrompts, PromptDeadline: options.PromptDeadline,
			GracePeriod: options.SessionGrace, CancelTimeout: options.CancelTimeout,
		},
		PermissionPolicy:  permission.Policy{Name: options.PermissionPolicy, Quorum: options.ConsensusQuorum, NoLocalClients: options.NoLocalClients},
		PermissionTimeout: options.PermissionTimeout,
		TurnIdleTimeout:   options.TurnIdleTimeout, DefaultMode: options.Workspace.ApprovalMode, MaxRebuildBytes: options.MaxRebuildBytes,
	}
}

// releaseAgentSession frees what the agent has allocated in the workspace for a session.
func (b *Bridge) releaseAgentSession(target agent.Session) {
	b.terminals.ReleaseSession(target.ID)
	if b.options.OnSessionClose != nil {
		b.options.OnSessionClose(target)
	}
}

// Budget returns the memory budget that clients' large messages share with the queued prompts.
func (b *Bridge) Budget() *memlimit.Budget { return b.budget }

// Dir returns the workspace directory.
func (b *Bridge) Dir() string { return b.options.Workspace.Dir }

// Workspace returns the operations that belong to no session.
func (b *Bridge) Workspace() *workspace.Workspace { return b.workspace }

// Options returns the options in effect.
func (b *Bridge) Options() Options { return b.options }

// Close fails the open turns, ends all subscriptions, and stops the agent, which it
// kills when ctx is cancelled. Call Activity.Drain first to let the turns finish.
func (b *Bridge) Close(ctx context.Context) (err error) {
	b.closeOnce.Do(func() {
		if b.volumes.findExhaustion() != nil {
			b.storage.logs.ReleaseReserve() // The sessions' records and last events need the space.
		}
		err = b.manager.Close()
		b.tasks.Cancel()
		drainCtx, cancel := context.WithTimeout(ctx, subscriberDrainTimeout)
		defer cancel()
		b.supervisor.Stop(ctx)
		b.terminals.Close()
		b.Setup.Close()
		b.manager.WaitForSubscribers(drainCtx)
		b.tasks.Wait()
		b.Usage.Close()
		b.workspace.Close()
		err = errors.Join(err, b.storage.close())
	})
	return err
}
