package eventlog

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// scanBytes is the size of one read, unless a single record is larger.
const scanBytes = 128 << 10

// scanner reads a segment's records in batches, and skips damaged bytes.
type scanner struct {
	file     *os.File
	offset   int64 // The offset of the next byte to read.
	validEnd int64 // The offset after the last complete record.
	damaged  bool  // Invalid bytes were skipped.

	buf          []byte
	largeRecords *largeRecordCache
	large        *largeRecord // Replaces buf for the current batch.
	events       []wire.Event
	last         wire.Event // The previous record, whose strings decodeRecord reuses.
}

var scannerPool = sync.Pool{New: func() any { return &scanner{buf: make([]byte, scanBytes)} }}

func (l *Log) openScanner(segment uint64, offset int64) (*scanner, error) {
	file, err := os.Open(buildSegmentPath(l.dir, segment))
	if err != nil {
		return nil, err
	}
	s := scannerPool.Get().(*scanner)
	s.file, s.offset, s.validEnd, s.damaged, s.largeRecords = file, offset, offset, false, &l.largeRecords
	return s, nil
}

func (s *scanner) close() {
	_ = s.file.Close() // The file is read-only.
	s.releaseBatch()
	s.largeRecords = nil
	scannerPool.Put(s)
}

// releaseBatch clears the last batch, which may reference a large buffer.
func (s *scanner) releaseBatch() {
	clear(s.events)
	s.events, s.last.Data, s.large = s.events[:0], nil, nil
}

// readBatch returns the next records that end at or before the offset limit, or none at the end.
// They are valid until the next call.
func (s *scanner) readBatch(limit int64) ([]wire.Event, error) {
	s.releaseBatch()
	for requiredBytes := 0; len(s.events) == 0 && s.offset+int64(max(requiredBytes, 1)) <= limit; {
		buf := s.buf[:min(scanBytes, limit-s.offset)]
		var n int
		var err error
		if requiredBytes > len(buf) {
			s.large, err = s.largeRecords.readRecord(s.file, s.offset, requiredBytes)
			buf, n = s.large.data, len(s.large.data)
		} else {
			n, err = s.file.ReadAt(buf, s.offset)
		}
		if errors.Is(err, io.EOF) {
			limit = s.offset + int64(n)
		} else if err != nil {
			return nil, err
		}
		requiredBytes = s.decodeRecords(buf[:n])
	}
	return s.events, nil
}

// decodeRecords appends the complete records in b to s.events, and returns the size of the next record.
func (s *scanner) decodeRecords(b []byte) (requiredBytes int) {
	for {
		size, err := decodeRecord(b, &s.last)
		switch {
		case err == nil:
			s.events = append(s.events, s.last)
			s.validEnd = s.offset + int64(size)
		case errors.Is(err, errIncomplete):
			return size
		default:
			s.damaged = true
			if size = 1 + bytes.IndexByte(b[1:], recordSeparator); size == 0 {
				size = len(b)
			}
		}
		b, s.offset = b[size:], s.offset+int64(size)
	}
}
