package transcript

import (
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// requestQueue holds the pending permission requests that have not been shown.
type requestQueue struct {
	seenIDs   map[string]bool
	toolCalls toolCallTracker
	pending   []*dialog
}

func newRequestQueue() *requestQueue {
	return &requestQueue{seenIDs: map[string]bool{}, toolCalls: toolCallTracker{}}
}

// recordEvent updates the queue. A resumed stream repeats the pending requests, which it reports as duplicates.
func (q *requestQueue) recordEvent(event wire.Event) (isDuplicate bool) {
	switch event.Type {
	case wire.EventPermissionRequest:
		d := newDialog(event, q.toolCalls)
		if q.seenIDs[d.RequestID] {
			return true
		}
		q.seenIDs[d.RequestID] = true
		q.pending = append(q.pending, d)
	case wire.EventSessionUpdate:
		q.toolCalls.mergeUpdate(jsonedit.Get(event.Data, "update"))
	default:
		q.pending = slices.DeleteFunc(q.pending, func(d *dialog) bool { return d.isResolvedBy(event) })
	}
	return false
}

// popFront returns nil if the queue is empty.
func (q *requestQueue) popFront() *dialog {
	if len(q.pending) == 0 {
		return nil
	}
	front := q.pending[0]
	q.pending = q.pending[1:]
	return front
}

func (q *requestQueue) pushFront(d *dialog) { q.pending = slices.Insert(q.pending, 0, d) }
