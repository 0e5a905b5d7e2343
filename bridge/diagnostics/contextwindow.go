package diagnostics

import (
	"fmt"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

// contextWindowError matches the wording of OpenAI, vLLM, llama.cpp, Anthropic, Gemini, DashScope and Qwen Code itself.
var contextWindowError = lazyregexp.New(`(?i)context[ _-](length|window|size|limit)|(prompt|input|context) is too (long|large)|` +
	`input token count.* exceeds|range of input length|max_model_len|too many tokens in`)

// BuildContextWindowHooks returns the hooks that add the setting to an error
// about the context window. configuredTokens is 0 if the size is not configured.
func BuildContextWindowHooks(configuredTokens uint) turn.Hooks {
	advice := " Set spec.model.contextWindow (--model-context-window) to the model's limit in tokens, so that the agent compresses the conversation in time."
	if configuredTokens > 0 {
		advice = fmt.Sprintf(" spec.model.contextWindow (--model-context-window) is %d: make sure that it is the model's limit in tokens, "+
			"then shorten the prompt or send /compress.", configuredTokens)
	}
	return turn.Hooks{OnEnd: func(_ turn.Info, end *wire.TurnEnd) {
		if end.Code != "" && contextWindowError().MatchString(end.Message) {
			end.Message = strings.TrimSuffix(end.Message, ".") + "." + advice
		}
	}}
}
