package agent

import (
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

var errOversized = wire.Errorf(wire.CodeAgentError, "the agent sent a message over the limit of %d MiB", wire.MaxFrameBytes>>20)

// rejectOversizedMessage reports a skipped message, of which only envelope was
// kept, to the side that waits for a response, or else to the message's session.
func (c *Conn) rejectOversizedMessage(scanner *jsonrpc.Scanner, envelope []byte) {
	frame, _ := scanner.Scan(envelope) // A truncated envelope still yields its leading members.
	c.logger.Error("Skipped an agent message that exceeds the size limit", "limitBytes", wire.MaxFrameBytes, "method", frame.Method, "agentSession", frame.SessionID)
	switch {
	case frame.ID == nil && frame.SessionID != "":
		c.handler.HandleNotification(c, newPlaceholderChunk(frame.SessionID))
		c.handler.Flush()
	case frame.ID == nil:
	case !frame.IsResponse():
		c.Reply(frame.ID, nil, errOversized)
	default:
		if callback := c.takeCallback(parseResponseID(frame)); callback != nil {
			callback(nil, errOversized)
		}
	}
}

// newPlaceholderChunk returns the agent_message_chunk that replaces a skipped notification.
func newPlaceholderChunk(sessionID string) *jsonrpc.Frame {
	update := wire.MustMarshal(map[string]any{
		"sessionUpdate": wire.UpdateAgentChunk,
		"content":       wire.TextBlock("\n\n[An update is missing here: " + errOversized.Message + ".]\n\n"),
		"_meta":         map[string]string{"source": "bridge-skipped"},
	})
	params := wire.MustMarshal(wire.SessionUpdate{SessionID: sessionID, Update: update})
	frame, _ := new(jsonrpc.Scanner).Scan(jsonrpc.AppendRequest(nil, nil, wire.MethodUpdate, params)) // The input is well-formed.
	return frame
}
