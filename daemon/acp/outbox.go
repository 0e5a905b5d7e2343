package acp

import (
	"encoding/json/jsontext"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/daemon/stream"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

const (
	// maxRetainedResponses is the number of sent responses that a feed can send
	// again to a client whose cursor shows that they may not have arrived.
	maxRetainedResponses = 64
	// maxRetainedResponseBytes limits the size of each such response in the outbox.
	maxRetainedResponseBytes = 16 << 10
)

// outbox queues the frames of a feed that are not events, each after the events
// that were logged before it. It is not safe for concurrent use.
type outbox struct {
	backlog *backlog
	entries []outboxEntry
	// batchedCount is the number of leading entries in the batch that is being sent.
	batchedCount int
	// retained holds the latest responses that were sent on a resumable stream.
	retained []outboxEntry
}

type outboxEntry struct {
	frame []byte
	// afterEventID is the last event that must precede frame. It is valid if isSequenced.
	afterEventID uint64
	isSequenced  bool
	// isAgentRequest marks a forwarded request, which must not be sent twice.
	isAgentRequest bool
	// promptRequestID is set if frame answers a prompt, and must not arrive without the turn's events.
	promptRequestID jsontext.Value
}

func (o *outbox) isEmpty() bool { return len(o.entries) == 0 }

func (o *outbox) hasUnbatched() bool { return o.batchedCount < len(o.entries) }

func (o *outbox) addEntry(entry outboxEntry) {
	o.backlog.addMessage(entry.frame)
	o.entries = append(o.entries, entry)
}

// addFirst queues frames before every unbatched entry, to follow the event afterEventID.
func (o *outbox) addFirst(afterEventID uint64, frames ...[]byte) {
	for i, frame := range frames {
		o.backlog.addMessage(frame)
		o.entries = slices.Insert(o.entries, o.batchedCount+i, outboxEntry{frame: frame, afterEventID: afterEventID, isSequenced: true})
	}
}

// sequenceNewEntries orders the entries that were added since the last call after the event that getHeadID returns.
func (o *outbox) sequenceNewEntries(getHeadID func() uint64) {
	for i := len(o.entries) - 1; i >= 0 && !o.entries[i].isSequenced; i-- {
		o.entries[i].afterEventID, o.entries[i].isSequenced = getHeadID(), true
	}
}

// addToBatch adds the entries that wait for no event after lastEventID.
func (o *outbox) addToBatch(batch *stream.Batch, lastEventID uint64) {
	for ; o.hasUnbatched(); o.batchedCount++ {
		entry := &o.entries[o.batchedCount]
		if !entry.isSequenced || entry.afterEventID > lastEventID {
			return
		}
		batch.Add(entry.frame)
	}
}

// commitBatch removes the batched entries, which have been sent. With retain,
// it keeps the responses among them for requeueUnconfirmed.
func (o *outbox) commitBatch(retain bool) {
	for _, entry := range o.entries[:o.batchedCount] {
		o.backlog.removeMessage(entry.frame)
		if retain && !entry.isAgentRequest && len(entry.frame) <= maxRetainedResponseBytes {
			o.retained = append(o.retained[max(0, len(o.retained)+1-maxRetainedResponses):], entry)
		}
	}
	o.entries, o.batchedCount = slices.Delete(o.entries, 0, o.batchedCount), 0
}

// abortBatch returns the batched entries to the queue when their stream has ended,
// and drops the agent's requests: the agent receives an error for each, so the
// client must not receive them on its next stream.
func (o *outbox) abortBatch() {
	o.batchedCount = 0
	o.entries = slices.DeleteFunc(o.entries, func(entry outboxEntry) bool {
		if entry.isAgentRequest {
			o.backlog.removeMessage(entry.frame)
		}
		return entry.isAgentRequest
	})
}

// requeueUnconfirmed queues again the retained responses that a client at
// lastEventID may have missed. A response has no event id, so the last response
// that did arrive is repeated: a client can ignore a duplicate, but would wait
// indefinitely for a lost response.
func (o *outbox) requeueUnconfirmed(lastEventID uint64) {
	unconfirmed := slices.DeleteFunc(o.retained, func(entry outboxEntry) bool { return entry.afterEventID < lastEventID })
	for _, entry := range unconfirmed {
		o.backlog.addMessage(entry.frame)
	}
	o.entries, o.retained = append(unconfirmed, o.entries...), nil
}

// failPromptResponses replaces each unbatched response that needs its turn's events with cause.
func (o *outbox) failPromptResponses(cause error) {
	for i := o.batchedCount; i < len(o.entries); i++ {
		if entry := &o.entries[i]; entry.promptRequestID != nil {
			o.backlog.removeMessage(entry.frame)
			entry.frame, entry.promptRequestID = jsonrpc.AppendError(nil, entry.promptRequestID, cause), nil
			o.backlog.addMessage(entry.frame)
		}
	}
}
