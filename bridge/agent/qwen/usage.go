package qwen

import (
	"bytes"
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// ParseUsageUpdate implements agent.Adapter. Qwen Code follows each response
// of the model, a subagent's too, with an empty chunk that has its usage.
func (Adapter) ParseUsageUpdate(params jsontext.Value) wire.TokenUsage {
	// The pattern starts with a rare byte, which keeps the search fast for every other chunk.
	if !bytes.Contains(params, []byte(`Tokens":`)) {
		return wire.TokenUsage{}
	}
	return agent.ParseUsage(jsonedit.Get(params, "update", "_meta", "usage"))
}
