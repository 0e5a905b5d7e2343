package eventlog

import (
	"os"
	"sync"
	"weak"
)

// largeRecord is a record that is too large for a scanner's own buffer.
type largeRecord struct {
	path   string
	offset int64
	data   []byte
}

// largeRecordCache lets all cursors that read the same large record share one copy, which is freed
// when no cursor references it.
type largeRecordCache struct {
	mu     sync.Mutex
	record weak.Pointer[largeRecord]
}

// readRecord returns size bytes of file at offset. With an error, it returns the bytes that it
// could read.
func (l *largeRecordCache) readRecord(file *os.File, offset int64, size int) (*largeRecord, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cached := l.record.Value(); cached != nil && cached.path == file.Name() && cached.offset == offset && len(cached.data) == size {
		return cached, nil
	}
	data := make([]byte, size)
	n, err := file.ReadAt(data, offset)
	record := &largeRecord{path: file.Name(), offset: offset, data: data[:n]}
	l.record = weak.Make(record)
	return record, err
}
