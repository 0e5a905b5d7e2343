package eventlog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// A record is a header and a body. The header has its own checksum, so that a damaged length is
// never mistaken for a torn write.
const (
	// recordSeparator cannot occur in JSON, which makes the next record easy to find after damage.
	recordSeparator = 0x1e

	sizeOffset           = 1
	idOffset             = 5
	bodyChecksumOffset   = 13
	headerChecksumOffset = 17
	headerSize           = 21

	timeSize = 8
)

var (
	errIncomplete = errors.New("incomplete record")
	errDamaged    = errors.New("damaged record")

	castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })
	le         = binary.LittleEndian
)

func computeChecksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli()) }

// getMaxRecordSize returns an upper bound on the number of bytes that appendRecord appends for e.
func getMaxRecordSize(e *wire.Event) int {
	textBytes := len(e.Type) + len(e.PromptID) + len(e.Originator)
	prefixBytes := 3 + textBytes/128 // Each of the three strings has a varint length.
	return headerSize + timeSize + prefixBytes + textBytes + len(e.Data)
}

// appendRecord encodes an event. The record ends with the event's Data.
func appendRecord(b []byte, e *wire.Event) []byte {
	start := len(b)
	b = append(b, make([]byte, headerSize)...)
	b = le.AppendUint64(b, uint64(e.Time))
	for _, s := range [...]string{string(e.Type), e.PromptID, e.Originator} {
		b = append(binary.AppendUvarint(b, uint64(len(s))), s...)
	}
	b = append(b, e.Data...)

	header, body := b[start:start+headerSize], b[start+headerSize:]
	header[0] = recordSeparator
	le.PutUint32(header[sizeOffset:], uint32(len(body)))
	le.PutUint64(header[idOffset:], e.ID)
	le.PutUint32(header[bodyChecksumOffset:], computeChecksum(body))
	le.PutUint32(header[headerChecksumOffset:], computeChecksum(header[:headerChecksumOffset]))
	return b
}

// decodeRecord decodes the record at the start of b into e, and returns its size. With
// errIncomplete, size is the length that b must have. e.Data aliases b. Strings in e are reused
// when unchanged, to avoid allocations.
func decodeRecord(b []byte, e *wire.Event) (size int, err error) {
	switch {
	case len(b) > 0 && b[0] != recordSeparator:
		return 0, errDamaged
	case len(b) < headerSize:
		return headerSize, errIncomplete
	case computeChecksum(b[:headerChecksumOffset]) != le.Uint32(b[headerChecksumOffset:]):
		return 0, errDamaged
	}
	size = headerSize + int(le.Uint32(b[sizeOffset:]))
	if len(b) < size {
		return size, errIncomplete
	}
	body := b[headerSize:size:size]
	if len(body) < timeSize || computeChecksum(body) != le.Uint32(b[bodyChecksumOffset:]) {
		return 0, errDamaged
	}
	e.ID, e.Time, body = le.Uint64(b[idOffset:]), int64(le.Uint64(body)), body[timeSize:]
	for _, s := range [...]*string{(*string)(&e.Type), &e.PromptID, &e.Originator} {
		length, n := binary.Uvarint(body)
		if n <= 0 || length > uint64(len(body)-n) {
			return 0, errDamaged
		}
		end := n + int(length)
		if *s != string(body[n:end]) {
			*s = string(body[n:end])
		}
		body = body[end:]
	}
	e.Data = body
	return size, nil
}
