package bridge

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/eventlog"
	"qwenworkspace.dev/qwen-workspaces/internal/volume"
)

// storage is the locked state directory.
type storage struct {
	catalog *catalog.Catalog
	logs    *eventlog.Store
	unlock  func() error
}

// LockState creates the state directory dir if necessary, and locks it against other daemons.
func LockState(dir string) (unlock func() error, err error) {
	lock, isLocked := flock.New(filepath.Join(dir, "lock")), false
	if err = os.MkdirAll(catalog.GetSessionsDir(dir), 0o700); err == nil {
		isLocked, err = lock.TryLock()
	}
	if volume.IsFullError(err) {
		// The lock file does not exist, so no daemon has stored anything here. Run
		// without the lock, so that clients can detect that the volume is full.
		return func() error { return nil }, nil
	}
	if err != nil {
		return nil, fmt.Errorf("locking the state directory: %w", err)
	}
	if !isLocked {
		return nil, fmt.Errorf("another daemon is using the state directory %s", dir)
	}
	return lock.Unlock, nil
}

func openStorage(options Options) (_ *storage, err error) {
	s := new(storage)
	if s.unlock, err = LockState(options.StateDir); err != nil {
		return nil, err
	}
	logOptions := options.Log
	logOptions.Dir, logOptions.Logger = catalog.GetSessionsDir(options.StateDir), options.Logger
	logOptions.ReserveDir = filepath.Join(options.StateDir, "reserve")
	if s.logs, err = eventlog.OpenStore(logOptions); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the event logs: %w", err), s.unlock())
	}
	s.catalog = catalog.New(options.StateDir, s.logs.ReadLastWriteTime)
	return s, nil
}

func (s *storage) close() error { return errors.Join(s.logs.Close(), s.unlock()) }
