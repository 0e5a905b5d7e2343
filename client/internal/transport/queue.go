package transport

import (
	"context"
	"sync"
)

// Queue is an unbounded FIFO queue with one consumer. Producers never block.
type Queue[T any] struct {
	mu       sync.Mutex
	items    []T
	closeErr error
	ready    chan struct{}
}

// NewQueue returns an empty queue.
func NewQueue[T any]() *Queue[T] { return &Queue[T]{ready: make(chan struct{}, 1)} }

// Push appends item, unless the queue is closed.
func (q *Queue[T]) Push(item T) {
	q.mu.Lock()
	if q.closeErr == nil {
		q.items = append(q.items, item)
	}
	q.mu.Unlock()
	q.wakeConsumer()
}

// CloseWithError makes Consume return err after the queued items. Only the first call has an effect.
func (q *Queue[T]) CloseWithError(err error) {
	q.mu.Lock()
	if q.closeErr == nil {
		q.closeErr = err
	}
	q.mu.Unlock()
	q.wakeConsumer()
}

// Consume calls handle for each item, until handle fails, the queue is closed or ctx is done.
func (q *Queue[T]) Consume(ctx context.Context, handle func(T) error) error {
	for {
		items, err := q.popAll(ctx)
		if err != nil {
			return err
		}
		for _, item := range items {
			if err := handle(item); err != nil {
				return err
			}
		}
	}
}

// popAll blocks until the queue has items, and removes all of them.
func (q *Queue[T]) popAll(ctx context.Context) ([]T, error) {
	for {
		q.mu.Lock()
		items, err := q.items, q.closeErr
		q.items = nil
		q.mu.Unlock()
		if len(items) > 0 {
			return items, nil
		}
		if err != nil {
			return nil, err
		}
		select {
		case <-q.ready:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (q *Queue[T]) wakeConsumer() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}
