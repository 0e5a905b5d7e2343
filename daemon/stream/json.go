package stream

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json/v2"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
)

// streamBufferBytes is how much of a streamed value is buffered before it is sent.
const streamBufferBytes = 64 << 10

// JSONWriter is a large value that is encoded while it is sent, instead of in memory.
type JSONWriter interface {
	WriteJSON(io.Writer) error
}

// chunkWriter passes data to send in chunks of at most maxWriteBytes.
type chunkWriter struct {
	send       func(chunk []byte) error
	hasStarted bool
}

func (w *chunkWriter) Write(data []byte) (int, error) {
	w.hasStarted = true
	if err := writeChunks(w.send, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// sendChunks passes the output of write through a buffer, and reports whether it has called send.
func sendChunks(write func(io.Writer) error, send func(chunk []byte) error) (hasStarted bool, err error) {
	out := &chunkWriter{send: send}
	buffered := bufio.NewWriterSize(out, streamBufferBytes)
	if err = write(buffered); err == nil {
		err = buffered.Flush()
	}
	return out.hasStarted, err
}

// ServeValue writes value as a JSON response. It returns an error only if it has written nothing.
func ServeValue(ctx context.Context, w http.ResponseWriter, status int, value any) error {
	batch := newBatch(false)
	defer batch.release()
	body := bytes.NewBuffer(batch.buf)
	if err := json.MarshalWrite(body, value, wire.JSONOptions); err != nil {
		return err
	}
	// A write fails only if the client has disconnected.
	if batch.buf = body.Bytes(); len(batch.buf) < minCoalescedBytes {
		httpapi.WriteJSON(w, status, batch.buf)
	} else {
		httpapi.WriteJSONHeader(w, status, len(batch.buf))
		_ = writeAndFlush(ctx, w, batch.buf)
	}
	return nil
}

// ServeJSON is ServeChunks for value.
func ServeJSON(w http.ResponseWriter, timing Timing, value JSONWriter) error {
	return ServeChunks(w, timing, "application/json", value.WriteJSON)
}

// ServeChunks sends the output of write as a 200 response. It returns an error only if it has written
// nothing. On a later error it aborts the response, so that the client cannot mistake it for complete.
func ServeChunks(w http.ResponseWriter, timing Timing, contentType string, write func(io.Writer) error) error {
	control := http.NewResponseController(w)
	w.Header().Set("Content-Type", contentType)
	hasStarted, err := sendChunks(write, func(chunk []byte) error {
		_ = control.SetWriteDeadline(time.Now().Add(timing.PeerTimeout)) // If this fails, the write fails too.
		_, err := w.Write(chunk)
		return err
	})
	if err != nil && hasStarted {
		panic(http.ErrAbortHandler)
	}
	return err
}

// SendJSON sends value as one message. It returns an error only if it has sent nothing.
// On a later error it closes the socket, because a message cannot be abandoned.
func (s *Socket) SendJSON(value JSONWriter) error {
	var message io.WriteCloser
	hasStarted, err := sendChunks(value.WriteJSON, func(chunk []byte) (err error) {
		if message == nil {
			s.sendMu.Lock()
			if message, err = s.ws.Writer(context.Background(), websocket.MessageText); err != nil {
				return err
			}
		}
		return s.sendFragment(message, chunk)
	})
	if !hasStarted {
		return err
	}
	defer s.sendMu.Unlock()
	if err != nil || s.conn.batchWrites(message.Close) != nil {
		_ = s.ws.CloseNow() // The read loop reports the closure.
	}
	return nil
}
