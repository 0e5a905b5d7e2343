package tokencounter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const (
	fileName      = "usage.jsonl"
	formatVersion = 1
	// recordBytes is the size of a sector, which a disk writes atomically.
	recordBytes = 512
	recordCount = wire.MaxUsageDays
	fileBytes   = recordBytes * recordCount
)

// record is one line of the file, padded with spaces to recordBytes.
type record struct {
	Version int             `json:"version"`
	Day     wire.DailyUsage `json:"day"`
	// Total is the workspace's total when the record was written. The largest in the file is current.
	Total wire.TokenUsage `json:"total"`
}

// recordFile is a ring of records, indexed by day. It is allocated once and overwritten
// in place, so an agent that fills the volume cannot keep its usage from being stored.
type recordFile struct {
	file *os.File
	log  *slog.Logger
	size int64
	// isSyncScheduled is true while a sync that has not started covers the latest write.
	isSyncScheduled atomic.Bool
}

func openRecordFile(dir string, log *slog.Logger) (*recordFile, Snapshot, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, Snapshot{}, err
	}
	file, err := os.OpenFile(filepath.Join(dir, fileName), os.O_RDWR|os.O_CREATE, 0o660)
	if err != nil {
		return nil, Snapshot{}, err
	}
	content, err := io.ReadAll(io.LimitReader(file, fileBytes))
	var stored Snapshot
	if err == nil {
		stored, err = parseRecords(content, log)
	}
	if err != nil {
		return nil, Snapshot{}, errors.Join(fmt.Errorf("%s: %w", file.Name(), err), file.Close())
	}
	return &recordFile{file: file, log: log, size: int64(len(content))}, stored, nil
}

// parseRecords skips a damaged record. It fails for a later format, which must not be overwritten.
func parseRecords(content []byte, log *slog.Logger) (stored Snapshot, _ error) {
	for line := range slices.Chunk(content, recordBytes) {
		if len(bytes.Trim(line, " \n\x00")) == 0 {
			continue
		}
		var r record
		err := wire.Unmarshal(line, &r)
		if r.Version > formatVersion {
			return stored, fmt.Errorf("format version %d is newer than version %d of this qwend", r.Version, formatVersion)
		}
		if _, dateErr := getRecordOffset(r.Day.Date); err != nil || dateErr != nil {
			log.Error("Skipping a damaged record of token counts", "error", errors.Join(err, dateErr))
			continue
		}
		if stored = stored.addToDay(r.Day); r.Total.Sum() > stored.Total.Sum() {
			stored.Total = r.Total
		}
	}
	return stored, nil
}

func getRecordOffset(date string) (int64, error) {
	day, err := time.Parse(time.DateOnly, date)
	const secondsPerDay = 24 * 60 * 60
	return max(day.Unix(), 0) / secondsPerDay % recordCount * recordBytes, err
}

// allocateRecords extends the file to fileBytes with empty records.
func (f *recordFile) allocateRecords() error {
	if f.size == fileBytes {
		return nil
	}
	count, err := f.file.WriteAt(bytes.Repeat(padRecord(nil), recordCount)[f.size:], f.size)
	f.size += int64(count)
	return err
}

// writeRecord returns once the record would survive a kill. It is synced within a second.
func (f *recordFile) writeRecord(day wire.DailyUsage, total wire.TokenUsage) error {
	offset, err := getRecordOffset(day.Date)
	if err != nil {
		return err
	}
	_, err = f.file.WriteAt(padRecord(wire.MustMarshal(record{Version: formatVersion, Day: day, Total: total})), offset)
	if !f.isSyncScheduled.Swap(true) {
		time.AfterFunc(time.Second, f.syncToDisk)
	}
	return err
}

func (f *recordFile) syncToDisk() {
	f.isSyncScheduled.Store(false)
	if err := f.file.Sync(); err != nil {
		f.log.Error("Cannot sync the token counts", "error", err)
	}
}

func padRecord(encoded []byte) []byte { return fmt.Appendf(nil, "%-*s\n", recordBytes-1, encoded) }
