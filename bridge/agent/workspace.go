package agent

import (
	"context"
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// WorkspaceAdapter is the part of an agent's adapter that concerns no session:
// where the agent keeps its configuration, and how to query and control it.
type WorkspaceAdapter interface {
	// GetLayout returns the names of the agent's files and settings.
	GetLayout() Layout
	// GetWorkspaceReport returns one of the agent's reports, with every member that the agent sent.
	GetWorkspaceReport(ctx context.Context, caller Caller, report WorkspaceReport, params any) (wire.Object, error)
	// RestartMCPServer restarts the server's connection entryIndex, or all of its connections if entryIndex is nil.
	RestartMCPServer(ctx context.Context, caller Caller, serverName string, entryIndex *uint64) (*wire.MCPRestart, error)
}

// Caller sends an extension request to the agent, which it starts if necessary.
type Caller interface {
	// Call returns a *wire.Error, which is ErrNoExtensions if the agent has no extensions.
	Call(ctx context.Context, method string, params any) (jsontext.Value, error)
}

// WorkspaceReport identifies a report on the workspace.
type WorkspaceReport string

// The reports on the workspace.
const (
	ReportMCP       WorkspaceReport = "mcp"
	ReportMCPTools  WorkspaceReport = "mcp/tools"
	ReportTools     WorkspaceReport = "tools"
	ReportSkills    WorkspaceReport = "skills"
	ReportProviders WorkspaceReport = "providers"
	ReportPreflight WorkspaceReport = "preflight"
)

// Layout names the files and settings that an agent reads.
type Layout struct {
	// ProjectDir is the agent's configuration directory, relative to the workspace.
	ProjectDir string
	// These are relative to ProjectDir and to the agent's home directory.
	SettingsFile, SubagentDir, CredentialsFile string
	// MemoryFiles are the default names of the instruction files. Notes go to the first, under NotesHeading.
	MemoryFiles  []string
	NotesHeading string
	// MemoryFilesSetting overrides MemoryFiles. DisabledToolsSetting lists the disabled tools.
	MemoryFilesSetting, DisabledToolsSetting SettingKey
	// DataDirVariables may name further directories in which the agent reads and writes files.
	DataDirVariables []string
	// Programs are the programs that the agent itself needs.
	Programs []Program
}

// SettingKey is the path of a setting in a settings file.
type SettingKey struct{ Section, Name string }

// Program is a program that the preflight report looks up on the agent's PATH.
type Program struct {
	// Kind identifies the program's cell in the report, and Hint explains the effect of its absence.
	Kind, Name, Hint string
	// SkipsVersion is set if `Name --version` is too slow to run.
	SkipsVersion bool
}

// GetLayout implements WorkspaceAdapter, with the AGENTS.md convention.
func (StandardAdapter) GetLayout() Layout {
	return Layout{
		ProjectDir: ".agents", SettingsFile: "settings.json", SubagentDir: "agents", CredentialsFile: "credentials.json",
		MemoryFiles: []string{"AGENTS.md"}, NotesHeading: "## Notes",
		MemoryFilesSetting: SettingKey{"context", "fileName"}, DisabledToolsSetting: SettingKey{"tools", "disabled"},
	}
}

// GetWorkspaceReport implements WorkspaceAdapter.
func (StandardAdapter) GetWorkspaceReport(context.Context, Caller, WorkspaceReport, any) (wire.Object, error) {
	return nil, ErrNoExtensions
}

// RestartMCPServer implements WorkspaceAdapter.
func (StandardAdapter) RestartMCPServer(context.Context, Caller, string, *uint64) (*wire.MCPRestart, error) {
	return nil, ErrNoExtensions
}
