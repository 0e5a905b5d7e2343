package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tmaxmax/go-sse"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
)

// ErrStreamEnded is wrapped in ErrClosed if the server ended a stream normally.
var ErrStreamEnded = errors.New("the stream ended")

// EventStream is an open stream of server-sent events.
type EventStream struct {
	// Header is the header of the HTTP response.
	Header http.Header

	ctx    context.Context
	cancel context.CancelCauseFunc
	body   io.Reader
}

// OpenStream opens the stream at path, starting after cursor unless cursor is
// nil. The stream stays open until ctx is done or Close is called.
func (p *Peer) OpenStream(ctx context.Context, path string, cursor *wire.Cursor, heartbeatInterval time.Duration) (*EventStream, error) {
	header := http.Header{"Accept": {"text/event-stream"}, "Accept-Encoding": {"identity"}}
	if cursor != nil {
		httpapi.SetCursor(header, *cursor)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	monitor := new(watchdog)
	monitor.resetTimer()
	go monitor.monitorHeartbeats(ctx, heartbeatInterval, cancel)

	response, err := p.sendRequest(ctx, http.MethodGet, path, header, nil)
	if err != nil {
		cancel(err)
		return nil, err
	}
	monitor.stopTimer()
	context.AfterFunc(ctx, func() { response.Body.Close() })
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		cancel(nil)
		return nil, newProxyError(response)
	}
	return &EventStream{Header: response.Header, ctx: ctx, cancel: cancel, body: coalescingReader{monitoredReader{response.Body, monitor}}}, nil
}

// coalescingReader merges short reads until it sees a newline. The SSE parser
// rescans an event after each read, which is quadratic for a large event on a slow connection.
type coalescingReader struct{ io.Reader }

func (r coalescingReader) Read(p []byte) (n int, err error) {
	for sawNewline := false; !sawNewline && err == nil && n < len(p); {
		var byteCount int
		byteCount, err = r.Reader.Read(p[n:])
		sawNewline = bytes.IndexByte(p[n:n+byteCount], '\n') >= 0
		n += byteCount
	}
	return n, err
}

// ReadMessages calls handle with the data of each event. It returns the error
// of handle, or the reason that the stream ended.
func (s *EventStream) ReadMessages(handle func(data []byte) error) error {
	defer s.Close()
	for event, err := range sse.Read(s.body, &sse.ReadConfig{MaxEventSize: maxMessageBytes}) {
		if err != nil || s.ctx.Err() != nil {
			return wrapIOError(s.ctx, err)
		}
		if event.Data == "" {
			continue
		}
		if err := handle([]byte(event.Data)); err != nil {
			return err
		}
	}
	return wrapIOError(s.ctx, ErrStreamEnded)
}

// Close closes the stream.
func (s *EventStream) Close() { s.cancel(nil) }
