// Package workspace serves the operations that belong to no session: the files, the agent's
// memory, subagents and settings, reports on its state, and login.
//
// It reads and writes the files that the agent reads, and keeps no copy, so a
// change through the API has the same effect as an edit of the file.
package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/files"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/login"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/settings"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/subagents"
	"qwenworkspace.dev/qwen-workspaces/internal/commandenv"
)

// Agent is the connection to the agent.
type Agent interface {
	agent.Caller
	// IsRunning reports whether the agent is running.
	IsRunning() bool
}

// Options configures a Workspace.
type Options struct {
	// Dir is the workspace, by the path that clients and the agent use.
	Dir string
	// Home is the agent's configuration directory for the user, such as ~/.qwen.
	Home string
	// Env is the agent's environment.
	Env []string
	// ApprovalMode is the mode that the agent is configured to start sessions in.
	ApprovalMode string
	// StateDir is the daemon's own directory.
	StateDir string

	Agent Agent
	// Adapter defaults to agent.StandardAdapter.
	Adapter agent.WorkspaceAdapter
	// Publish adds an event to the log of every live session.
	Publish func(wire.Event)
	Login   login.Endpoints
	Logger  *slog.Logger
}

// Workspace is one directory and the agent's home. It is safe for concurrent use.
type Workspace struct {
	// Files is confined to the workspace.
	Files *files.Tree
	// Login runs device flows.
	Login *login.Flows

	opts          Options
	layout        agent.Layout
	project, user scope
	subagents     *subagents.Store
	// agentTrees are the directories that the agent's fs/* requests may access.
	agentTrees []*files.Tree
}

// scope is one of the two locations that the agent reads its configuration from.
type scope struct {
	name      string
	tree      *files.Tree
	memoryDir string
	settings  settings.File
	subagents subagents.Directory
}

func (w *Workspace) newScope(name string, tree *files.Tree, memoryDir, configDir string) scope {
	return scope{
		name: name, tree: tree, memoryDir: memoryDir,
		settings:  settings.File{Tree: tree, Path: filepath.Join(configDir, w.layout.SettingsFile)},
		subagents: subagents.Directory{Tree: tree, Dir: filepath.Join(configDir, w.layout.SubagentDir)},
	}
}

// New returns the workspace. It changes nothing on disk.
func New(opts Options) (*Workspace, error) {
	if opts.Dir == "" {
		return nil, errors.New("the workspace needs a directory")
	}
	if opts.Adapter == nil {
		opts.Adapter = agent.StandardAdapter{}
	}
	w := &Workspace{opts: opts, layout: opts.Adapter.GetLayout()}
	projectDir := filepath.Join(opts.Dir, w.layout.ProjectDir)
	agentHome := cmp.Or(opts.Home, projectDir)
	dirs := []string{opts.Dir, w.getVariable("HOME"), agentHome}
	for _, variable := range w.layout.DataDirVariables {
		dirs = append(dirs, w.getVariable(variable))
	}
	for _, dir := range append(dirs, w.getVariable("TMPDIR"), "/tmp") {
		if dir == "" {
			continue
		}
		if tree, err := files.New(dir); err == nil {
			w.agentTrees = append(w.agentTrees, tree)
		} else if dir == opts.Dir {
			return nil, fmt.Errorf("opening the workspace %s: %w", dir, err)
		} else {
			cmp.Or(opts.Logger, slog.Default()).Warn("Cannot open a directory of the agent", "dir", dir, "error", err)
		}
	}
	w.Files = w.agentTrees[0]
	w.project = w.newScope(wire.ScopeWorkspace, w.Files, opts.Dir, projectDir)
	w.user = w.newScope(wire.ScopeGlobal, w.findTree(agentHome), agentHome, agentHome)
	w.subagents = &subagents.Store{Project: w.project.subagents, User: w.user.subagents}
	w.Login = login.New(opts.Login, login.Credentials{Tree: w.user.tree, Path: filepath.Join(agentHome, w.layout.CredentialsFile)}, opts.Publish)
	return w, nil
}

// findTree returns the first of the agent's trees that contains path, or else the workspace, which rejects path.
func (w *Workspace) findTree(path string) *files.Tree {
	return w.agentTrees[max(0, slices.IndexFunc(w.agentTrees, func(tree *files.Tree) bool { return tree.Contains(path) }))]
}

// Close stops polling for a pending login.
func (w *Workspace) Close() { w.Login.Close() }

// Logout deletes the tokens that a device flow stored.
func (w *Workspace) Logout() error { return w.Login.Logout() }

// GetAuthStatus lists the stored login and the pending login.
func (w *Workspace) GetAuthStatus(context.Context, *wire.None) (*wire.AuthStatus, error) {
	status := w.Login.Status()
	status.WorkspaceRef = w.buildRef()
	return status, nil
}

func (w *Workspace) buildRef() wire.WorkspaceRef {
	return wire.WorkspaceRef{V: 1, WorkspaceCwd: w.opts.Dir}
}

func (w *Workspace) publishEvent(ctx context.Context, kind wire.EventType, payload any) {
	event := wire.NewEvent(kind, payload)
	event.Originator = wire.CallerFrom(ctx).ClientID
	w.opts.Publish(event)
}

// getVariable returns a variable of the agent's environment.
func (w *Workspace) getVariable(name string) string { return commandenv.Get(w.opts.Env, name) }
