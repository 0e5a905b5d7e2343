package fakeagent

import (
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

const modelRetryDelay = 100 * time.Millisecond

// callModel sends a request to $OPENAI_BASE_URL, and reports its usage as Qwen Code does.
func (t *turn) callModel(shouldRetry bool) error {
	request, err := http.NewRequestWithContext(t.lifetime, http.MethodPost, os.Getenv("OPENAI_BASE_URL")+"/chat/completions",
		strings.NewReader(`{"messages":[{"role":"user","content":"@pong"}]}`))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("OPENAI_API_KEY"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	body, _ := io.ReadAll(response.Body) // A truncated body has no usage.
	_ = response.Body.Close()
	if response.StatusCode != http.StatusOK {
		if !shouldRetry {
			return newRPCError(wire.RPCInternalError, "the model answered %s", response.Status)
		}
		if err := t.sleep(modelRetryDelay); err != nil {
			return err
		}
		return t.callModel(true)
	}
	usage := object{"inputTokens": jsonedit.Get(body, "usage", "prompt_tokens"), "outputTokens": jsonedit.Get(body, "usage", "completion_tokens")}
	t.queueNotification(wire.MethodUpdate, object{"sessionId": t.session.id, "update": object{
		"sessionUpdate": wire.UpdateAgentChunk, "content": wire.TextBlock(""), "_meta": object{"usage": usage},
	}})
	t.flushOutput()
	return nil
}
