package wire

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
)

// Levels of a subagent, in descending precedence.
const (
	LevelProject = "project"
	LevelUser    = "user"
	LevelBuiltin = "builtin"
)

// MaxSubagentBytes bounds a subagent's file.
const MaxSubagentBytes = 1 << 20

// Subagent is an agent definition that the agent can delegate a task to.
type Subagent struct {
	Kind        string `json:"kind"`
	Name        string `json:"name"`
	Description string `json:"description"`
	Level       string `json:"level"`
	IsBuiltin   bool   `json:"isBuiltin"`
	HasTools    bool   `json:"hasTools"`
	FilePath    string `json:"filePath,omitzero"`
	// SystemPrompt, like MCPServers and Hooks, is left out of a list.
	SystemPrompt *string `json:"systemPrompt,omitzero"`
	SubagentOptions
	MCPServerNames []string `json:"mcpServerNames,omitzero"`
	HookEvents     []string `json:"hookEvents,omitzero"`
}

// SubagentOptions are the optional keys of a subagent's front matter.
type SubagentOptions struct {
	Tools           []string       `json:"tools,omitzero" code:"invalid_config"`
	DisallowedTools []string       `json:"disallowedTools,omitzero" code:"invalid_config"`
	Model           string         `json:"model,omitzero" code:"invalid_config"`
	Color           string         `json:"color,omitzero" code:"invalid_config"`
	ApprovalMode    string         `json:"approvalMode,omitzero" code:"invalid_config"`
	PermissionMode  string         `json:"permissionMode,omitzero" code:"invalid_config"`
	MaxTurns        int            `json:"maxTurns,omitzero" code:"invalid_config"`
	Background      *bool          `json:"background,omitzero" code:"invalid_config"`
	RunConfig       map[string]any `json:"runConfig,omitzero" code:"invalid_config"`
	MCPServers      map[string]any `json:"mcpServers,omitzero" code:"invalid_config"`
	Hooks           map[string]any `json:"hooks,omitzero" code:"invalid_config"`
}

// SubagentList holds the subagent with the highest precedence for each name. Errors names the files that cannot be read.
type SubagentList struct {
	WorkspaceRef
	Agents []Subagent `json:"agents"`
	Errors []Cell     `json:"errors,omitzero"`
}

// SubagentRef names a subagent, in one scope or in any.
type SubagentRef struct {
	Name  string `json:"agentType" code:"invalid_agent_type"`
	Scope string `json:"scope,omitzero" in:"query" code:"invalid_scope"`
}

// CreateSubagentParams describes a new subagent.
type CreateSubagentParams struct {
	Name         string `json:"name" code:"invalid_config"`
	Description  string `json:"description" code:"invalid_config"`
	SystemPrompt string `json:"systemPrompt" code:"invalid_config"`
	Scope        string `json:"scope" code:"invalid_scope"`
	SubagentOptions
}

// UpdateSubagentParams changes the fields that are set. An empty array or object removes its key.
type UpdateSubagentParams struct {
	SubagentRef
	Description     *string           `json:"description,omitzero" code:"invalid_config"`
	SystemPrompt    *string           `json:"systemPrompt,omitzero" code:"invalid_config"`
	Tools           []string          `json:"tools,omitzero" code:"invalid_config"`
	DisallowedTools []string          `json:"disallowedTools,omitzero" code:"invalid_config"`
	Model           Clearable[string] `json:"model,omitzero" code:"invalid_config"`
	Color           Clearable[string] `json:"color,omitzero" code:"invalid_config"`
	ApprovalMode    Clearable[string] `json:"approvalMode,omitzero" code:"invalid_config"`
	PermissionMode  Clearable[string] `json:"permissionMode,omitzero" code:"invalid_config"`
	MaxTurns        Clearable[int]    `json:"maxTurns,omitzero" code:"invalid_config"`
	Background      *bool             `json:"background,omitzero" code:"invalid_config"`
	RunConfig       map[string]any    `json:"runConfig,omitzero" code:"invalid_config"`
	MCPServers      map[string]any    `json:"mcpServers,omitzero" code:"invalid_config"`
	Hooks           map[string]any    `json:"hooks,omitzero" code:"invalid_config"`
}

// Clearable is a field of an update that distinguishes null, which clears the value, from absence.
type Clearable[T any] struct {
	Set   bool
	Value *T
}

// MarshalJSONTo writes the value, or null.
func (c Clearable[T]) MarshalJSONTo(enc *jsontext.Encoder) error {
	return json.MarshalEncode(enc, c.Value)
}

// UnmarshalJSONFrom reads a value, or null.
func (c *Clearable[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	c.Set = true
	return json.UnmarshalDecode(dec, &c.Value)
}

// SubagentSaved is a subagent after its creation or, with Changed, an update.
type SubagentSaved struct {
	OK      bool     `json:"ok"`
	Agent   Subagent `json:"agent"`
	Changed *bool    `json:"changed,omitzero"`
}

// SubagentChanged reports that a subagent was "created", "updated" or "deleted".
type SubagentChanged struct {
	Change string `json:"change"`
	Name   string `json:"name"`
	Level  string `json:"level"`
}
