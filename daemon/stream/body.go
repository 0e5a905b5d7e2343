package stream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
)

const (
	// messageTimeout is how long a client may take to send a body or a WebSocket message.
	messageTimeout = 5 * time.Minute
	// stallTimeout is how long a partly received message may make no progress while it holds memory.
	stallTimeout = time.Minute
	// The buffer starts small and grows geometrically, so that a sender reserves
	// memory in proportion to what it has sent, and a large message is copied few times.
	firstBufferBytes = 512
	bufferGrowth     = 4
)

var (
	errTooLarge = wire.Errorf(wire.CodeBodyTooLarge,
		"a message may have at most %d MiB", wire.MaxBodyBytes>>20).With("limit", wire.MaxBodyBytes)
	errTooSlow = wire.Errorf(wire.CodeBodyTimeout,
		"a message must be received within %.0f minutes, and may stall for at most %.0f seconds", messageTimeout.Minutes(), stallTimeout.Seconds())
)

// ReadBody reads r's body within the size and time limits, and grows reservation to cover it.
func ReadBody(w http.ResponseWriter, r *http.Request, reservation *memlimit.Reservation) ([]byte, error) {
	size := int(r.ContentLength)
	switch {
	case r.ContentLength == 0:
		return nil, nil
	case r.ContentLength > wire.MaxBodyBytes:
		return nil, errTooLarge
	case r.ContentLength < 0:
		size = wire.MaxBodyBytes
	}
	control := http.NewResponseController(w)
	reader := newTimedReader(r.Body, func() {
		_ = control.SetReadDeadline(time.Now().Add(stallTimeout)) // If this fails, the read fails too.
	})
	body, rejection, err := readWithLimit(reader, size, reservation)
	if rejection != nil {
		reservation.Release()
		if wire.HasCode(rejection, wire.CodeMemoryLimit) {
			// Drain the body, or the sender would see a connection reset instead of the rejection.
			_, _ = io.CopyN(io.Discard, reader, wire.MaxBodyBytes)
		}
		return nil, rejection
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, errTooSlow
	case err != nil:
		return nil, wire.Errorf(wire.CodeInvalidRequest, "the request body is incomplete: %v", err)
	case wire.HasCode(context.Cause(r.Context()), wire.CodeUnauthorized): // The token was revoked while the body arrived.
		return nil, context.Cause(r.Context())
	}
	_ = control.SetReadDeadline(time.Time{}) // The response may take a whole turn.
	return body, nil
}

// readWithLimit reads a message of at most size bytes. With a rejection or an error, data is the prefix that was read.
func readWithLimit(reader io.Reader, size int, reservation *memlimit.Reservation) (data []byte, rejection, err error) {
	for capacity := min(firstBufferBytes, size); len(data) <= size; capacity = min(bufferGrowth*capacity, size) {
		if rejection := reservation.Grow(capacity); rejection != nil {
			return data, rejection, nil
		}
		// The extra byte detects a message that exceeds capacity.
		data = append(make([]byte, 0, capacity+1), data...)
		for len(data) < cap(data) {
			n, err := reader.Read(data[len(data):cap(data)])
			switch data = data[:len(data)+n]; {
			case len(data) > size:
			case err == io.EOF: // A wrapped io.EOF means a broken connection.
				return data, nil, nil
			case errors.Is(err, errTooSlow):
				return data, err, nil
			case err != nil:
				return data, nil, err
			}
		}
	}
	return data, errTooLarge, nil
}

// readMessage reads a WebSocket message to its end. With a rejection, message is only the JSON-RPC envelope.
func readMessage(reader *timedReader, reservation *memlimit.Reservation) (message []byte, rejection, err error) {
	message, rejection, err = readWithLimit(reader, wire.MaxBodyBytes, reservation)
	if rejection == nil {
		return message, nil, err
	}
	var envelope jsonrpc.EnvelopeExtractor
	_, _ = envelope.Write(message)
	reservation.Release()
	reader.deadline = time.Time{} // The remainder is not retained, and may contain the id.
	_, err = io.Copy(&envelope, reader)
	return envelope.Bytes(), rejection, err
}

// timedReader fails a message that is still arriving at its deadline.
type timedReader struct {
	message  io.Reader
	deadline time.Time
	// resetStallTimeout makes the transport abort the next read if it blocks for stallTimeout.
	resetStallTimeout func()
}

func newTimedReader(message io.Reader, resetStallTimeout func()) *timedReader {
	return &timedReader{message, time.Now().Add(messageTimeout), resetStallTimeout}
}

func (r *timedReader) Read(p []byte) (int, error) {
	if !r.deadline.IsZero() && time.Now().After(r.deadline) {
		return 0, errTooSlow
	}
	r.resetStallTimeout()
	return r.message.Read(p[:min(len(p), 64<<10)]) // The WebSocket library waits until it can fill p.
}
