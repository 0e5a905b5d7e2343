package eventlog

import (
	"slices"
	"sort"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	// Small appends share a block of this size.
	blockBytes = 8 << 10
	// batchBytes bounds the payloads that one Read returns from memory.
	batchBytes = 256 << 10
)

// block holds consecutive events, both encoded and decoded. It is append-only, so readers need no
// lock and no copy.
type block struct {
	records []byte
	events  []wire.Event // Their Data points into records.
	// The prefix of records and events that is on disk.
	storedBytes, storedEvents int
}

func (b *block) isStored() bool { return b.storedEvents == len(b.events) }

// appendEvent copies an event into the block.
func (b *block) appendEvent(e wire.Event) {
	b.records = appendRecord(b.records, &e)
	end := len(b.records)
	e.Data = b.records[end-len(e.Data) : end : end]
	b.events = append(b.events, e)
}

// tail holds a log's newest events. It is a cache of the files, and also the backlog of a degraded log.
type tail struct {
	blocks                []*block
	byteCount, eventCount int
}

// reserveBlock returns the newest block, after appending a new block if events do not fit.
func (t *tail) reserveBlock(events []wire.Event) *block {
	size := 0
	for i := range events {
		size += getMaxRecordSize(&events[i])
	}
	t.eventCount += len(events)
	if len(t.blocks) > 0 {
		if b := t.blocks[len(t.blocks)-1]; cap(b.records)-len(b.records) >= size {
			return b
		}
	}
	capacity := max(size, blockBytes)
	b := &block{records: make([]byte, 0, capacity), events: make([]wire.Event, 0, len(events)*capacity/size)}
	t.blocks, t.byteCount = append(t.blocks, b), t.byteCount+capacity
	return b
}

// trimToLimits drops the oldest blocks while the tail exceeds maxBytes or maxEvents. It retains at
// least keep blocks, and every block that is not on disk.
func (t *tail) trimToLimits(maxBytes, maxEvents, keep int) {
	for len(t.blocks) > keep && t.blocks[0].isStored() && (t.byteCount > maxBytes || t.eventCount > maxEvents) {
		t.dropOldestBlock()
	}
}

// trimBefore drops the blocks that are on disk and have only IDs below id. It retains the newest block.
func (t *tail) trimBefore(id uint64) {
	for len(t.blocks) > 1 && t.blocks[0].isStored() && t.blocks[1].events[0].ID <= id {
		t.dropOldestBlock()
	}
}

func (t *tail) dropOldestBlock() {
	t.byteCount -= cap(t.blocks[0].records)
	t.eventCount -= len(t.blocks[0].events)
	t.blocks[0] = nil
	t.blocks = t.blocks[1:]
}

// getFirstID returns the oldest ID in memory, or next if the tail is empty.
func (t *tail) getFirstID(next uint64) uint64 {
	if len(t.blocks) == 0 {
		return next
	}
	return t.blocks[0].events[0].ID
}

// readBatch returns a batch that starts at id, which must be in the tail.
func (t *tail) readBatch(id uint64) []wire.Event {
	b := t.blocks[sort.Search(len(t.blocks), func(i int) bool { return t.blocks[i].events[0].ID > id })-1]
	events := b.events[id-b.events[0].ID:]
	if len(b.records) > batchBytes {
		n := 1
		for size := len(events[0].Data); n < len(events) && size+len(events[n].Data) <= batchBytes; n++ {
			size += len(events[n].Data)
		}
		events = events[:n]
	}
	return slices.Clip(events)
}
