package stream

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
)

const (
	// maxWriteBytes is how much a slow peer must read within Timing.PeerTimeout.
	maxWriteBytes = 512 << 10
	// finalWriteTimeout is how long a write may continue after its stream is cancelled.
	finalWriteTimeout = time.Second
)

// ServeEvents answers a request with a subscription to a session, from the cursor in its headers.
func ServeEvents(w http.ResponseWriter, r *http.Request, b *bridge.Bridge, sessionID string, timing Timing, render RenderFunc) error {
	after, err := httpapi.ParseCursor(r.Header)
	if err != nil {
		return err
	}
	snapshot, _ := strconv.ParseBool(r.URL.Query().Get("snapshot")) // Absent is false.
	sub, err := b.Sessions.Subscribe(r.Context(), sessionID, session.SubscribeOptions{After: after, Snapshot: snapshot})
	if err != nil {
		return err
	}
	defer sub.Close()
	httpapi.SetCursor(w.Header(), sub.Position())
	ServeSSE(r.Context(), w, timing, EventSource{sub, render})
	return nil
}

// ServeSSE answers a request with a source's frames, until the stream ends for any reason.
func ServeSSE(ctx context.Context, w http.ResponseWriter, timing Timing, source Source) {
	w.Header().Set(wire.HeaderStreamID, uuid.New().String())
	StartUnbuffered(w, "text/event-stream")
	ticker := time.NewTicker(timing.Heartbeat)
	defer ticker.Stop()
	s := &sseWriter{ctx: ctx, w: w, control: http.NewResponseController(w), timeout: timing.PeerTimeout, ticker: ticker}
	defer s.freezeDeadline()
	defer context.AfterFunc(ctx, s.shortenDeadline)()
	// Without a first flush, an idle stream is indistinguishable from an unresponsive server.
	if s.writeChunk([]byte("retry: 3000\n\n")) == nil {
		_ = Pump(ctx, s, source) // A disconnected client resumes from its cursor.
	}
}

// StartUnbuffered sends the headers of a response that proxies must not buffer.
func StartUnbuffered(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-cache, no-transform")
	w.Header().Set("X-Accel-Buffering", "no")
	w.WriteHeader(http.StatusOK)
}

// sseWriter writes server-sent events with a rolling write deadline.
type sseWriter struct {
	ctx     context.Context
	w       http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
	ticker  *time.Ticker

	mu               sync.Mutex
	lastExtended     time.Time
	isDeadlineFrozen bool // The write deadline must not change again.
}

func (s *sseWriter) newBatch() *Batch                    { return newBatch(true) }
func (s *sseWriter) getHeartbeatTicks() <-chan time.Time { return s.ticker.C }
func (s *sseWriter) sendHeartbeat() error                { return s.writeChunk([]byte(": heartbeat\n\n")) }

func (s *sseWriter) writeChunk(data []byte) error { return s.sendBatch(&Batch{buf: data}) }

func (s *sseWriter) sendBatch(batch *Batch) error {
	return batch.writeRange(0, len(batch.buf), func(chunk []byte) error {
		s.extendDeadline()
		return writeAndFlush(s.ctx, s.w, chunk)
	})
}

// extendDeadline moves the write deadline at most 16 times per timeout, because on HTTP/2 that costs more than a small write.
func (s *sseWriter) extendDeadline() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isDeadlineFrozen && time.Since(s.lastExtended) > s.timeout/16 {
		s.lastExtended = time.Now()
		_ = s.control.SetWriteDeadline(s.lastExtended.Add(s.timeout)) // If this fails, the write fails too.
	}
}

// shortenDeadline unblocks a write to a stalled peer after finalWriteTimeout.
func (s *sseWriter) shortenDeadline() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isDeadlineFrozen {
		s.isDeadlineFrozen = true
		_ = s.control.SetWriteDeadline(time.Now().Add(finalWriteTimeout)) // If this fails, the write fails too.
	}
}

// freezeDeadline keeps shortenDeadline from using the response after its handler has returned.
func (s *sseWriter) freezeDeadline() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isDeadlineFrozen = true
}
