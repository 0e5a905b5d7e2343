package stream

import (
	"context"
	"errors"
	"io"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
)

// fullBatchBytes is the size at which a batch is sent even if more frames are ready.
const fullBatchBytes = 64 << 10

// Timing holds the liveness intervals of a stream.
type Timing struct {
	// Heartbeat is the maximum interval between writes.
	Heartbeat time.Duration
	// PeerTimeout is how long a peer may neither read nor answer pings.
	PeerTimeout time.Duration
}

// Writer sends batches to one client.
type Writer interface {
	newBatch() *Batch
	sendBatch(*Batch) error
	// getHeartbeatTicks signals when to call sendHeartbeat. It is nil if the writer sends its own heartbeats.
	getHeartbeatTicks() <-chan time.Time
	sendHeartbeat() error
}

// Source produces the frames of a stream.
type Source interface {
	// Fill adds the frames that are ready without blocking, and reports whether there
	// may be more. It returns io.EOF to end the stream after the batch.
	Fill(*Batch) (hasMore bool, err error)
	// Commit is called when everything that Fill has added has been written.
	Commit()
	// Ready returns channels, of which either may be nil, that signal when to call Fill again.
	Ready() (first, second <-chan struct{})
}

// Pump sends source's frames to w until source or ctx ends, or a write fails.
func Pump(ctx context.Context, w Writer, source Source) error {
	for ctx.Err() == nil {
		hasMore, err := pumpBatch(w, source)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && !hasMore {
			first, second := source.Ready()
			select {
			case <-first:
			case <-second:
			case <-ctx.Done():
			case <-w.getHeartbeatTicks():
				err = w.sendHeartbeat()
			}
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func pumpBatch(w Writer, source Source) (hasMore bool, err error) {
	batch := w.newBatch()
	defer batch.release()
	for hasMore = true; hasMore && err == nil && !batch.isFull(); {
		hasMore, err = source.Fill(batch)
	}
	if len(batch.buf) > 0 {
		if err := w.sendBatch(batch); err != nil {
			return false, err
		}
	}
	source.Commit()
	return hasMore, err
}

// RenderFunc adds one frame for event to batch.
type RenderFunc func(batch *Batch, event *wire.Event)

// EventSource is the source that renders each event of a subscription as one frame.
type EventSource struct {
	*session.Subscription
	Render RenderFunc
}

// Fill implements Source.
func (e EventSource) Fill(batch *Batch) (bool, error) {
	events, err := e.Read()
	for i := range events {
		e.Render(batch, &events[i])
	}
	return len(events) > 0, err
}

// Commit implements Source.
func (EventSource) Commit() {}

// Ready implements Source.
func (e EventSource) Ready() (first, second <-chan struct{}) { return e.Subscription.Ready(), nil }
