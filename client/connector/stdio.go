package connector

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/textdecode"
)

// editorLine is one message from the editor.
type editorLine struct {
	// data is only the JSON-RPC envelope if tooLong is true.
	data    []byte
	tooLong bool
}

var errMessageTooLong = wire.Errorf(wire.CodeBodyTooLarge, "the message exceeds the limit of %d bytes", wire.MaxBodyBytes)

// readEditorLines calls handle for each line of in that is not blank, and returns the read error.
func readEditorLines(in io.Reader, handle func(editorLine)) error {
	for reader := jsonrpc.NewLineReader(in, wire.MaxBodyBytes); ; {
		lines, err := reader.ReadLines()
		if errors.Is(err, jsonrpc.ErrLineTooLong) {
			handle(editorLine{data: bytes.Clone(lines), tooLong: true})
			continue
		}
		if err != nil {
			return err
		}
		for line := range bytes.Lines(lines) {
			// Decode returns a copy, which stays valid after the next read.
			if data := bytes.TrimSpace(textdecode.Decode(line)); len(data) > 0 {
				handle(editorLine{data: data})
			}
		}
	}
}

// maxRetainedBufferBytes bounds the buffer that editorWriter reuses between messages.
const maxRetainedBufferBytes = 64 << 10

// editorWriter writes JSON-RPC messages to the editor, one per line.
type editorWriter struct {
	out     io.Writer
	onError func(error)
	buffer  []byte
}

// writeRequest writes a request or, if id is nil, a notification.
func (w *editorWriter) writeRequest(id jsontext.Value, method string, params jsontext.Value) {
	w.writeMessage(jsonrpc.AppendRequest(w.buffer, id, method, params))
}

// writeAgentText adds Markdown to a session's conversation, as if the agent had written it.
func (w *editorWriter) writeAgentText(sessionID, text string) {
	update := jsonedit.Set(nil, wire.AppendString(nil, wire.UpdateAgentChunk), "sessionUpdate")
	update = jsonedit.Set(update, wire.TextBlock(text), "content")
	w.writeRequest(nil, wire.MethodUpdate, wire.MustMarshal(wire.SessionUpdate{SessionID: sessionID, Update: update}))
}

func (w *editorWriter) writeResponse(id jsontext.Value, outcome response) {
	w.writeMessage(outcome.appendMessage(w.buffer, id))
}

func (w *editorWriter) writeError(id jsontext.Value, err error) {
	w.writeResponse(id, newErrorResponse(err))
}

func (w *editorWriter) writeMessage(message []byte) {
	message = append(message, '\n')
	if _, err := w.out.Write(message); err != nil {
		w.onError(fmt.Errorf("writing to the editor: %w", err))
	}
	if cap(message) <= maxRetainedBufferBytes {
		w.buffer = message[:0]
	}
}

// response holds the encoded error member of a JSON-RPC response or, if that is nil, the result member.
type response struct{ result, err jsontext.Value }

func newErrorResponse(err error) response {
	return response{err: wire.MustMarshal(wire.AsError(err).RPC())}
}

func (r response) appendMessage(buffer []byte, id jsontext.Value) []byte {
	if r.err == nil {
		return jsonrpc.AppendResult(buffer, id, r.result)
	}
	return append(buffer, jsonedit.Set(jsonedit.Set(jsontext.Value(`{"jsonrpc":"2.0"}`), id, "id"), r.err, "error")...)
}
