// Package stream reads clients' messages, and sends frames as server-sent events or over a
// WebSocket. All frames that are ready are sent in one write, with no timer-based delay.
package stream

import (
	"slices"
	"strconv"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	// typicalFrameBytes is the free capacity that a Batch has at the start of each frame.
	typicalFrameBytes = 1 << 10
	// maxPooledBytes is the largest buffer that is returned to the pool.
	maxPooledBytes = 1 << 20
	// maxCopiedBytes is the largest payload that is copied into each stream's batch.
	maxCopiedBytes = 256 << 10
)

// Batch holds the frames of one write. An idle stream holds no batch.
type Batch struct {
	buf         []byte
	isSSE       bool
	messageEnds []int // The offset in buf at which each WebSocket message ends.
	borrowed    []borrowedPayload

	// attributes caches the encoding of attributesKey, which the chunks of a turn share.
	attributes    []byte
	attributesKey [3]string
}

// borrowedPayload is a large payload that is written without copying, after buf[:offset].
type borrowedPayload struct {
	offset int
	data   []byte
}

var batchPool = sync.Pool{New: func() any { return new(Batch) }}

func newBatch(isSSE bool) *Batch {
	b := batchPool.Get().(*Batch)
	b.buf, b.messageEnds, b.isSSE = b.buf[:0], b.messageEnds[:0], isSSE
	return b
}

func (b *Batch) release() {
	b.borrowed = nil
	if cap(b.buf) <= maxPooledBytes {
		batchPool.Put(b)
	}
}

// Begin starts a frame, and returns the buffer to append one line of JSON to
// and pass to End. Server-sent events carry the id and the type, unless zero.
func (b *Batch) Begin(id uint64, eventType wire.EventType) []byte {
	buf := b.buf
	if cap(buf)-len(buf) < typicalFrameBytes {
		buf = slices.Grow(buf, max(len(buf), typicalFrameBytes)) // Doubling leaves less garbage than append's growth.
	}
	if !b.isSSE {
		return buf
	}
	if id != 0 {
		buf = append(strconv.AppendUint(append(buf, "id: "...), id, 10), '\n')
	}
	if eventType != "" {
		buf = append(append(append(buf, "event: "...), eventType...), '\n')
	}
	return append(buf, "data: "...)
}

// End completes the frame that Begin started.
func (b *Batch) End(buf []byte) {
	if b.buf = buf; b.isSSE {
		b.buf = append(b.buf, "\n\n"...)
	} else {
		b.messageEnds = append(b.messageEnds, len(buf))
	}
}

// Add adds a complete frame with no event id. frame must not change until the batch is sent.
func (b *Batch) Add(frame []byte) { b.End(b.AppendPayload(b.Begin(0, ""), frame)) }

// AppendPayload appends data to buf. data must not change until the batch is sent.
func (b *Batch) AppendPayload(buf, data []byte) []byte {
	if len(data) <= maxCopiedBytes {
		return append(buf, data...)
	}
	// Copy the first byte, so that offset never equals the boundary between two messages.
	b.borrowed = append(b.borrowed, borrowedPayload{offset: len(buf) + 1, data: data[1:]})
	return append(buf, data[0])
}

// AppendEnvelope appends event in its REST envelope.
func (b *Batch) AppendEnvelope(buf []byte, event *wire.Event) []byte {
	if key := [...]string{string(event.Type), event.PromptID, event.Originator}; key != b.attributesKey || b.attributes == nil {
		b.attributesKey, b.attributes = key, event.AppendAttributes(b.attributes[:0])
	}
	return event.AppendAfterData(b.AppendPayload(append(event.AppendOpening(buf), b.attributes...), event.Data))
}

// isFull reports whether the batch must be sent before its source reads more, which would invalidate borrowed payloads.
func (b *Batch) isFull() bool { return len(b.buf) >= fullBatchBytes || len(b.borrowed) > 0 }

// forEachMessage calls send with the range in buf of each WebSocket message.
func (b *Batch) forEachMessage(send func(start, end int) error) error {
	start := 0
	for _, end := range b.messageEnds {
		if err := send(start, end); err != nil {
			return err
		}
		start = end
	}
	return nil
}

// writeRange writes buf[start:end] and its borrowed payloads, in chunks of at most maxWriteBytes.
func (b *Batch) writeRange(start, end int, write func([]byte) error) error {
	for _, payload := range b.borrowed {
		if start < payload.offset && payload.offset <= end {
			if err := writeChunks(write, b.buf[start:payload.offset], payload.data); err != nil {
				return err
			}
			start = payload.offset
		}
	}
	return writeChunks(write, b.buf[start:end])
}

func writeChunks(write func([]byte) error, parts ...[]byte) error {
	for _, part := range parts {
		for chunk := range slices.Chunk(part, maxWriteBytes) {
			if err := write(chunk); err != nil {
				return err
			}
		}
	}
	return nil
}
