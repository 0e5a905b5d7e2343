package client

import (
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
)

// SubscribeOptions select where a subscription starts.
type SubscribeOptions struct {
	// Cursor replays the events after it, followed by wire.EventReplayComplete.
	// A zero cursor is the session's start. If nil, there are live events only.
	// In both cases, each earlier permission request that is still pending is yielded once, with no id.
	Cursor *wire.Cursor
	// Snapshot adds wire.EventSessionSnapshot after the replay.
	Snapshot bool
}

// Subscription is an open stream of a session's events.
type Subscription interface {
	// Events yields the events in order, and may be ranged over once. It ends
	// without an error only when the session or the subscription is closed.
	Events() iter.Seq2[wire.Event, error]
	// Cursor returns the position after the last event that was yielded.
	Cursor() wire.Cursor
	// Close ends the subscription and keeps the connection open. Leaving the loop
	// over Events has the same effect.
	Close()
}

// eventStream is the part of a subscription that one connection carries.
type eventStream struct {
	// start is the cursor before the first event, or nil if the server does not report it.
	start *wire.Cursor
	epoch string
	// readEvents returns the error of handle or the reason that the stream ended, never nil.
	readEvents func(handle func(wire.Event) error) error
}

var (
	// errSlowSubscriber ends a stream whose buffer is full. The next stream replays the remainder from the log.
	errSlowSubscriber   = errors.New("the subscriber's buffer is full")
	errIterationStopped = errors.New("the caller left the loop over the events")
)

// subscription concatenates streams, each of which starts where the previous one ended.
type subscription struct {
	ctx         context.Context
	cancel      context.CancelFunc
	connections *connectionManager
	// retrier is nil if a lost connection ends the subscription.
	retrier   *reconnect.Retrier
	sessionID string
	state     *streamState
	closed    atomic.Bool

	stream *eventStream
	// releaseStream releases the connection of stream. Only the first call has an effect.
	releaseStream func(error)
}

func (s *subscription) Events() iter.Seq2[wire.Event, error] {
	return func(yield func(wire.Event, error) bool) {
		defer s.cancel()
		err := s.readStreams(func(event wire.Event) bool { return yield(event, nil) })
		if err != nil && !s.closed.Load() {
			yield(wire.Event{}, err)
		}
	}
}

func (s *subscription) Cursor() wire.Cursor { return s.state.getCursor() }

func (s *subscription) Close() {
	s.closed.Store(true)
	s.cancel()
}

func (s *subscription) readStreams(yield func(wire.Event) bool) error {
	for s.ctx.Err() == nil {
		startCursor, startTime := s.Cursor(), time.Now()
		err := s.stream.readEvents(func(event wire.Event) error {
			deliver, err := s.state.recordEvent(event)
			if deliver && !yield(event) {
				return errIterationStopped
			}
			return err
		})
		if errors.Is(err, errIterationStopped) || s.state.sessionEnded && errors.Is(err, transport.ErrStreamEnded) {
			s.releaseStream(nil)
			return nil
		}
		s.releaseStream(err)
		if err := s.waitToResume(err, startTime, s.Cursor() != startCursor); err != nil {
			return err
		}
		if err := s.openNextStream(); err != nil {
			return err
		}
	}
	return context.Cause(s.ctx)
}

// waitToResume returns nil if the subscription continues after a stream that ended with cause.
func (s *subscription) waitToResume(cause error, openedAt time.Time, madeProgress bool) error {
	isSlow := errors.Is(cause, errSlowSubscriber)
	if s.retrier != nil {
		s.retrier.RecordDisconnect(openedAt, madeProgress || isSlow)
	}
	switch {
	case isSlow:
		return nil
	case s.retrier == nil:
		return cause
	}
	return s.retrier.WaitToRetry(s.ctx, cause)
}

func (s *subscription) openNextStream() error {
	if s.retrier == nil {
		return s.openStreamOn(s.connections.acquireConnection(s.ctx))
	}
	return s.retrier.Run(s.ctx, func() error {
		return s.openStreamOn(s.retrier.ConnectWithinLimit(s.ctx, s.connections.acquireConnection))
	})
}

// openStreamOn takes the results of acquireConnection.
func (s *subscription) openStreamOn(conn *connection, err error) error {
	if err != nil {
		return err
	}
	options := s.state.getResumeOptions()
	stream, err := conn.openStream(s.ctx, s.sessionID, options)
	if err != nil {
		s.connections.releaseConnection(conn, err)
		return err
	}
	var once sync.Once
	release := func(err error) { once.Do(func() { s.connections.releaseConnection(conn, err) }) }
	stop := context.AfterFunc(s.ctx, func() { release(nil) })
	s.stream, s.releaseStream = stream, func(err error) { stop(); release(err) }
	s.state.recordStreamStart(options.Cursor, stream)
	return nil
}
