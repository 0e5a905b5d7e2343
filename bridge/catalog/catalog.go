// Package catalog stores each session's Record in the directory of its event log,
// and lists the records from an index in memory.
package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const recordFileName = "session.json"

// Catalog is the set of stored sessions. Its methods may be called concurrently.
type Catalog struct {
	dir                 string
	sharedSessionIDPath string
	readLogTime         func(id string) time.Time

	// scanMu is held during the directory scan of the first List, and by Remove so that the scan cannot restore a removed record.
	scanMu    sync.Mutex
	isScanned bool

	mu sync.Mutex
	// index holds the records written by this process and, after the first List,
	// all others, so that the daemon starts without reading any session.
	index index
}

// GetSessionsDir returns the directory in stateDir that has one subdirectory for each session.
func GetSessionsDir(stateDir string) string { return filepath.Join(stateDir, "sessions") }

// New returns the catalog in stateDir. It does no I/O. readLogTime returns the time of a
// session's last event, which substitutes for UpdatedAt in a record that lacks it.
func New(stateDir string, readLogTime func(id string) time.Time) *Catalog {
	return &Catalog{
		dir: GetSessionsDir(stateDir), sharedSessionIDPath: filepath.Join(stateDir, "shared-session"),
		readLogTime: readLogTime, index: index{byID: map[string]*indexEntry{}},
	}
}

func (c *Catalog) getRecordPath(id string) string { return filepath.Join(c.dir, id, recordFileName) }

// Read returns a session's record. For an unknown id the error wraps fs.ErrNotExist. For a file that
// cannot be decoded it returns a substitute with IsDamaged set, so that the session's log stays readable.
func (c *Catalog) Read(id string) (Record, error) {
	if !IsSessionID(id) {
		return Record{}, fs.ErrNotExist
	}
	data, err := os.ReadFile(c.getRecordPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, err
	} else if err != nil {
		return Record{}, wire.Errorf(wire.CodeSessionNotRestorable, "reading the record of session %s: %v", id, err)
	}
	var record Record
	err = wire.Unmarshal(data, &record)
	switch {
	case record.Version > RecordVersion:
		return Record{}, wire.Errorf(wire.CodeSessionNotRestorable,
			"the record of session %s has format version %d, and this daemon reads version %d", id, record.Version, RecordVersion)
	case err != nil || record.Version != RecordVersion || record.ID != id:
		return c.buildSubstituteRecord(id), nil
	case record.UpdatedAt.IsZero():
		record.UpdatedAt, record.IsDerived = c.deriveUpdateTime(id, record.CreatedAt), true
	}
	return record, nil
}

func (c *Catalog) buildSubstituteRecord(id string) Record {
	updatedAt := c.deriveUpdateTime(id, time.Unix(0, 0).UTC())
	return Record{Version: RecordVersion, ID: id, AgentID: id, CreatedAt: updatedAt, UpdatedAt: updatedAt, IsDerived: true, IsDamaged: true}
}

func (c *Catalog) deriveUpdateTime(id string, earliest time.Time) time.Time {
	if logTime := c.readLogTime(id).UTC().Truncate(time.Millisecond); logTime.After(earliest) {
		return logTime
	}
	return earliest
}

// Write stores record. List returns the new record even if the write fails.
func (c *Catalog) Write(record Record) error {
	c.mu.Lock()
	c.index.putRecord(record)
	c.mu.Unlock()
	path := c.getRecordPath(record.ID)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return replaceFile(path, wire.MustMarshal(record))
}

// Remove deletes a session's directory, including its event log, which must be closed. It deletes
// the record last, so that after a failure or a crash the session is still listed and can be deleted again.
func (c *Catalog) Remove(id string) error {
	c.scanMu.Lock()
	defer c.scanMu.Unlock()
	dir := filepath.Join(c.dir, id)
	entries, _ := os.ReadDir(dir) // The final RemoveAll reports any error that matters.
	for _, entry := range entries {
		if entry.Name() == recordFileName {
			continue
		}
		if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
			return fmt.Errorf("deleting session %s: %w", id, err)
		}
	}
	if err := os.RemoveAll(dir); err != nil {
		return fmt.Errorf("deleting session %s: %w", id, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.index.removeRecord(id)
	return nil
}

// List returns the records that query selects, without Clients and Setup. loaded holds the records
// of the sessions in memory, which may be newer than the stored records. The first call reads every record.
func (c *Catalog) List(query Query, loaded []Record) ([]Record, error) {
	if err := c.scanOnce(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.index.listPage(query, loaded), nil
}

func (c *Catalog) scanOnce() error {
	c.scanMu.Lock()
	defer c.scanMu.Unlock()
	if c.isScanned {
		return nil
	}
	entries, err := os.ReadDir(c.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("listing the sessions: %w", err)
	}
	var records []Record
	for _, entry := range entries {
		if record, err := c.Read(entry.Name()); err == nil {
			records = append(records, record.trimForListing())
		} else if !errors.Is(err, fs.ErrNotExist) {
			records = append(records, c.buildSubstituteRecord(entry.Name()))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.index.addMissing(records) // A record that Write has added during the scan is newer.
	c.isScanned = true
	return nil
}

// ReadSharedSessionID returns the id of the session that the scope "single" joins, or "".
func (c *Catalog) ReadSharedSessionID() string {
	id, _ := os.ReadFile(c.sharedSessionIDPath) // If the file is unreadable, a new shared session is created.
	return string(id)
}

// WriteSharedSessionID stores the id of the session that the scope "single" joins.
func (c *Catalog) WriteSharedSessionID(id string) error {
	return replaceFile(c.sharedSessionIDPath, []byte(id))
}

func replaceFile(path string, data []byte) error {
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
