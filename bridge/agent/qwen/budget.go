package qwen

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// MCPBudget limits the number of MCP servers that the agent connects to.
type MCPBudget struct {
	// MaxClients is the limit; 0 means none.
	MaxClients uint
	// Mode is the action at the limit: off, warn or enforce. Empty selects Qwen Code's default.
	Mode string
}

func (b MCPBudget) buildEnv() (env []string, err error) {
	if b.MaxClients > 0 {
		env = append(env, "QWEN_SERVE_MCP_CLIENT_BUDGET="+strconv.FormatUint(uint64(b.MaxClients), 10))
	}
	switch {
	case b.Mode == "":
		return env, nil
	case !slices.Contains([]string{"off", "warn", "enforce"}, b.Mode):
		return nil, fmt.Errorf("--mcp-budget-mode %q is not one of off, warn, enforce", b.Mode)
	case b.Mode == "enforce" && b.MaxClients == 0:
		return nil, errors.New("--mcp-budget-mode enforce needs --mcp-client-budget")
	}
	return append(env, "QWEN_SERVE_MCP_BUDGET_MODE="+b.Mode), nil
}
