package eventlog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// The marker is a file with one record that validates a log's epoch. A log without a valid marker
// gets a new epoch.
const (
	markerFile = "epoch"

	// markerOpen is valid until a reboot, because the page cache holds all writes.
	markerOpen wire.EventType = "open"
	// markerClosed is always valid, because all writes were synced.
	markerClosed wire.EventType = "closed"
)

type marker struct {
	Epoch string `json:"epoch"`
	Boot  string `json:"boot"`

	kind   wire.EventType
	lastID uint64 // A lower bound on the log's last ID.
}

// readMarker returns the stored marker, or the zero marker if the file is missing or damaged.
func (l *Log) readMarker() (m marker, err error) {
	data, err := os.ReadFile(filepath.Join(l.dir, markerFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return m, err
	}
	var record wire.Event
	if _, err := decodeRecord(data, &record); err == nil && wire.Unmarshal(record.Data, &m) == nil {
		m.kind, m.lastID = record.Type, record.ID
	}
	return m, nil
}

// isValidForBoot reports whether, under the boot ID boot, the files contain every event that was read.
func (m marker) isValidForBoot(boot string) bool {
	return m.kind == markerClosed || m.kind == markerOpen && boot != "" && m.Boot == boot
}

// writeMarker overwrites the marker in place with one write, which needs no free space and is
// atomic if the process is killed. If durable is true, it syncs the file.
func (l *Log) writeMarker(kind wire.EventType, durable bool) error {
	file, err := os.OpenFile(filepath.Join(l.dir, markerFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	data := wire.MustMarshal(marker{Epoch: l.epoch, Boot: l.store.bootID})
	_, err = file.Write(appendRecord(nil, &wire.Event{ID: l.lastID, Type: kind, Data: data}))
	if err == nil && durable {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func (l *Log) removeMarker() error {
	if err := os.Remove(filepath.Join(l.dir, markerFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
