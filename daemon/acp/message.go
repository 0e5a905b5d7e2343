package acp

import (
	"bytes"
	"encoding/json/jsontext"
	"io"
	"strconv"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// maxIdentifierBytes limits a message's id, method and session id, which are retained longer than the message.
const maxIdentifierBytes = 1 << 10

var errIdentifierTooLong = wire.Errorf(wire.CodeInvalidRequest,
	"a message's id, method and sessionId may each have at most %d bytes", maxIdentifierBytes).With("limit", maxIdentifierBytes)

var scannerPool = sync.Pool{New: func() any { return new(jsonrpc.Scanner) }}

// scanMessage returns the frame of a client's message, which points into data.
// With an error, the frame still holds the id if that was readable.
func scanMessage(data []byte) (*jsonrpc.Frame, error) {
	scanner := scannerPool.Get().(*jsonrpc.Scanner)
	defer scannerPool.Put(scanner)
	defer scanner.Reset()
	frame, err := scanner.Scan(data)
	if limitErr := jsonrpc.CheckLimits(data); limitErr != nil {
		err = limitErr
	}
	if max(len(frame.ID), len(frame.Method), len(frame.SessionID)) > maxIdentifierBytes {
		err = errIdentifierTooLong
	}
	return new(*frame), err
}

// message is an outgoing JSON-RPC message: a request or notification if it has a method, otherwise a response.
type message struct {
	id      jsontext.Value
	method  string
	payload jsontext.Value // The params or the result.
	err     *wire.Error
}

func (m message) appendTo(buf []byte) []byte {
	switch {
	case m.err != nil:
		return jsonrpc.AppendError(buf, m.id, m.err)
	case m.method == "":
		return jsonrpc.AppendResult(buf, m.id, m.payload)
	}
	return jsonrpc.AppendRequest(buf, m.id, m.method, m.payload)
}

// addCursor returns m with a wire.EventMeta in its payload or in its error's data.
func (m message) addCursor(cursor wire.Cursor) message {
	if m.err == nil {
		m.payload = setCursor(m.payload, cursor)
		return m
	}
	var meta wire.EventMeta
	meta.Qwen.Cursor = &cursor
	m.err = m.err.With("_meta", meta)
	return m
}

func setCursor(object jsontext.Value, cursor wire.Cursor) jsontext.Value {
	return jsonedit.Set(object, wire.MustMarshal(cursor), "_meta", "qwen", "cursor")
}

// appendWithCursor appends the result of setCursor to buf, a frame of batch. An
// object with no _meta to merge with, as most chunks are, is copied without parsing.
func appendWithCursor(batch *stream.Batch, buf []byte, object jsontext.Value, cursor wire.Cursor) []byte {
	if len(object) <= len("{}") || object[1] != '"' || hasMeta(object) {
		return batch.AppendPayload(buf, setCursor(object, cursor))
	}
	buf = append(batch.AppendPayload(buf, object[:len(object)-1]), `,"_meta":{"qwen":{"cursor":{"lastEventId":`...)
	buf = strconv.AppendUint(buf, cursor.LastEventID, 10)
	return append(wire.AppendString(append(buf, `,"eventEpoch":`...), cursor.Epoch), "}}}}"...)
}

func hasMeta(object jsontext.Value) bool {
	return bytes.Contains(object, []byte(`"_meta"`)) && jsonedit.Get(object, "_meta") != nil
}

// cancelRequestParams is the params of $/cancel_request.
type cancelRequestParams struct {
	RequestID jsontext.Value `json:"requestId"`
}

// buildNotification wraps an event that ACP has no message for in _qwen/notify.
func buildNotification(event *wire.Event) message {
	return message{method: wire.MethodNotify, payload: wire.MustMarshal(wire.Notification{Kind: event.Type, Data: event.Data})}
}

// buildPromptResponse renders a turn's end as the response to the prompt request with the given id.
func buildPromptResponse(id jsontext.Value, end *wire.TurnEnd) message {
	if err := end.Err(); err != nil {
		return message{id: id, err: wire.AsError(err)}
	}
	if end.Result != nil {
		return message{id: id, payload: end.Result}
	}
	return message{id: id, payload: append(wire.AppendString([]byte(`{"stopReason":`), end.StopReason), '}')}
}

// streamedResponse is a JSON-RPC response whose result is encoded while it is sent.
type streamedResponse struct {
	id     jsontext.Value
	result stream.JSONWriter
}

// WriteJSON implements stream.JSONWriter.
func (s streamedResponse) WriteJSON(out io.Writer) error {
	prefix := bytes.TrimSuffix(jsonrpc.AppendResult(nil, s.id, nil), []byte("}"))
	if _, err := out.Write(prefix); err != nil {
		return err
	}
	if err := s.result.WriteJSON(out); err != nil {
		return err
	}
	_, err := io.WriteString(out, "}")
	return err
}
