package eventlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sort"
	"strconv"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// formatName is the type of a segment's first record, which has id 0 and holds a snapshot.
const formatName wire.EventType = "qwend-log/1"

const (
	segmentSuffix = ".log"
	// indexIntervalBytes is the minimum distance between two entries of a segment's index.
	indexIntervalBytes = 32 << 10
)

// segment is one file of a log.
type segment struct {
	firstID  uint64 // Also the file's name.
	size     int64
	modified time.Time    // The file's modification time, as of listSegments.
	index    []indexEntry // Covers only the records that this process wrote.
}

type indexEntry struct {
	id     uint64
	offset int64
}

func buildSegmentPath(dir string, first uint64) string {
	return filepath.Join(dir, fmt.Sprintf("%020d%s", first, segmentSuffix))
}

// listSegments returns a log's segments, oldest first.
func listSegments(dir string) ([]*segment, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var segments []*segment
	for _, entry := range entries {
		digits, ok := strings.CutSuffix(entry.Name(), segmentSuffix)
		first, err := strconv.ParseUint(digits, 10, 64)
		if !ok || err != nil || first == 0 {
			continue
		}
		if info, err := entry.Info(); err == nil { // An error means that the file was just pruned.
			segments = append(segments, &segment{firstID: first, size: info.Size(), modified: info.ModTime()})
		}
	}
	return segments, err
}

// recordWrite accounts for n appended bytes whose first event has the given id.
func (s *segment) recordWrite(id uint64, n int) {
	if last := len(s.index) - 1; last < 0 || s.size-s.index[last].offset >= indexIntervalBytes {
		s.index = append(s.index, indexEntry{id, s.size})
	}
	s.size += int64(n)
}

// findOffset returns the offset of a record whose ID is at most id.
func (s *segment) findOffset(id uint64) int64 {
	if i := sort.Search(len(s.index), func(i int) bool { return s.index[i].id > id }); i > 0 {
		return s.index[i-1].offset
	}
	return 0
}
