package acp

import (
	"context"
	"errors"
	"io"
	"math"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

var errEventsEnded = wire.Errorf(wire.CodeSessionClosed, "the session's event stream has ended")

// feedReader is the stream.Source that renders a feed onto one stream. The feed
// advances only as far as that stream has been written. Methods whose names end
// in Locked need feed.mu.
type feedReader struct {
	feed   *feed
	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}

	// subscription is nil while the feed has not joined its session.
	subscription *session.Subscription
	// startEventID is the position at which subscription began.
	startEventID uint64
	// isResumed means that the stream was opened with a cursor.
	isResumed bool
	// hasBatchedEvents means that events were rendered since the last batch was sent.
	hasBatchedEvents bool
}

func attachReaderLocked(ctx context.Context, f *feed) *feedReader {
	r := &feedReader{feed: f, done: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(ctx)
	f.reader, f.needsSeek = r, true
	return r
}

// startSocketReaderLocked sends f on its connection's WebSocket until f is idle.
func startSocketReaderLocked(f *feed) {
	c := f.conn
	r := attachReaderLocked(wire.WithCaller(c.ctx, c.identifyCaller(wire.Caller{Identity: c.owner})), f)
	go func() {
		defer r.close()
		_ = stream.Pump(r.ctx, c.socket, r) // The socket's read loop reports a write error.
	}()
}

// openFeedReader returns the reader of an HTTP stream, which resumes from after
// unless that is nil. It replaces the current reader, whose stream may be half-open.
func openFeedReader(ctx context.Context, f *feed, after *wire.Cursor) (*feedReader, error) {
	mustJoin := f.sessionID != "" && (after != nil || !f.conn.dialect.getDeliveryRules().opensStreamBeforeJoin)
	if mustJoin && after == nil {
		if err := f.joinAtHead(); err != nil {
			return nil, err
		}
	}
	f.mu.Lock()
	for previous := f.reader; previous != nil; previous = f.reader {
		f.mu.Unlock()
		previous.cancel()
		<-previous.done
		f.mu.Lock()
	}
	r, wasJoined := attachReaderLocked(ctx, f), f.isJoined
	if mustJoin && after != nil {
		f.isJoined, f.position, r.isResumed = true, *after, true
		f.outbox.requeueUnconfirmed(after.LastEventID)
	}
	err := r.subscribeLocked()
	if err != nil {
		f.isJoined, f.needsSeek = wasJoined, true // Fill retries, and fails the waiting requests.
	}
	f.mu.Unlock()
	if err != nil && mustJoin {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *feedReader) close() {
	f := r.feed
	r.cancel()
	if r.subscription != nil {
		r.subscription.Close()
	}
	f.mu.Lock()
	if f.reader == r {
		f.reader = nil
		f.outbox.abortBatch()
	}
	f.signalProgressLocked()
	f.mu.Unlock()
	close(r.done)
	f.conn.feeds.removeIfIdle(f.sessionID)
}

// subscribeLocked replaces the subscription with one from the feed's position.
func (r *feedReader) subscribeLocked() (err error) {
	f := r.feed
	// Close the previous subscription last, so that the session never sees its subscriber count drop to zero.
	if previous := r.subscription; previous != nil {
		defer previous.Close()
	}
	r.subscription, f.needsSeek = nil, false
	if !f.isJoined {
		return nil
	}
	if r.subscription, err = f.conn.options.Bridge.Sessions.Subscribe(r.ctx, f.sessionID, session.SubscribeOptions{After: &f.position}); err != nil {
		return err
	}
	r.startEventID = r.subscription.Position().LastEventID
	r.answerSkippedPromptsLocked()
	return nil
}

// answerSkippedPromptsLocked answers the prompts whose end events lie before the subscription's position.
func (r *feedReader) answerSkippedPromptsLocked() {
	r.feed.prompts.removeIf(func(prompt promptRequest) bool {
		if prompt.isAnswered() {
			return false
		}
		switch end, endEventID, err := r.subscription.GetTurnEnd(prompt.promptID); {
		case err != nil:
			r.feed.enqueueLocked(outboxEntry{frame: jsonrpc.AppendError(nil, prompt.requestID, err)})
		case end != nil && endEventID <= r.subscription.Position().LastEventID:
			r.feed.enqueueLocked(outboxEntry{frame: buildPromptResponse(prompt.requestID, end).appendTo(nil)})
		default:
			return false
		}
		return true
	})
}

// Fill implements stream.Source.
func (r *feedReader) Fill(batch *stream.Batch) (hasMore bool, err error) {
	f := r.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.needsSeek {
		if err := r.subscribeLocked(); err != nil {
			f.detachLocked(err)
		}
	}
	if r.subscription == nil {
		f.outbox.sequenceNewEntries(func() uint64 { return 0 })
		f.outbox.addToBatch(batch, math.MaxUint64)
		return false, r.endIfIdleLocked()
	}
	f.outbox.sequenceNewEntries(r.subscription.Head)
	events, err := r.subscription.Read()
	for i := range events {
		event := &events[i]
		if event.ID != 0 && f.outbox.hasUnbatched() {
			f.outbox.addToBatch(batch, event.ID-1)
		}
		r.renderLocked(batch, event)
		r.hasBatchedEvents = true
	}
	f.outbox.addToBatch(batch, r.subscription.Position().LastEventID)
	if errors.Is(err, io.EOF) {
		f.detachLocked(errEventsEnded)
		return true, nil
	}
	return len(events) > 0, err
}

// endIfIdleLocked returns io.EOF if the reader has no session and nothing to
// send, unless the client keeps such a stream open for a later load.
func (r *feedReader) endIfIdleLocked() error {
	f := r.feed
	if !f.conn.isSocket && (f.sessionID == "" || f.conn.dialect.getDeliveryRules().opensStreamBeforeJoin) {
		return nil
	}
	if r.hasBatchedEvents || !f.outbox.isEmpty() {
		// A response that finds no reader is sent immediately, and must not overtake the current batch.
		f.wakeReaderLocked()
		return nil
	}
	f.reader = nil
	return io.EOF
}

// Commit implements stream.Source.
func (r *feedReader) Commit() {
	f := r.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reader != r {
		return // The reader ended with an empty batch, and its successor owns the outbox.
	}
	f.outbox.commitBatch(r.subscription != nil && !f.conn.isSocket)
	r.hasBatchedEvents = false
	if r.subscription != nil && !f.needsSeek {
		f.position = r.subscription.Position()
		f.signalProgressLocked()
	}
}

// Ready implements stream.Source.
func (r *feedReader) Ready() (first, second <-chan struct{}) {
	if r.subscription == nil {
		return r.feed.wake, nil
	}
	return r.feed.wake, r.subscription.Ready()
}
