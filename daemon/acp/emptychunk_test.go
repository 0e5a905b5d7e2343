package acp

import (
	"fmt"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestEmptyAgentChunkIsDetectedInAnyLayout(t *testing.T) {
	for content, expected := range map[string]bool{
		`{"type":"text","text":""}`:              true,
		`{"text":"","type":"text"}`:              true,
		"{\"type\": \"text\", \"text\" :\t\"\"}": true,
		`{"type":"text","text":"next"}`:          false,
		`{"type":"text","text":"\"text\":\"\""}`: false,
		`{"text":"a","_meta":{"context":""}}`:    false,
	} {
		params := fmt.Appendf(nil, `{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":%s}}`, content)
		testutil.ExpectEqual(t, content, isEmptyAgentChunk(params), expected)
	}
}
