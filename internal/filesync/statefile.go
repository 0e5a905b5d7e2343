package filesync

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// StateDirName is the directory of the local end's state, in the checkout's git directory.
const StateDirName = "qwen-sync"

// StateFile is a JSON file with a format version.
type StateFile struct {
	Path    string
	Version int
}

type versionedState[T any] struct {
	Version int `json:"version"`
	State   T   `json:"state"`
}

// Load leaves state as it is if the file does not exist.
func (f StateFile) Load(state any) error {
	content, err := os.ReadFile(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var stored versionedState[jsontext.Value]
	if err = json.Unmarshal(content, &stored); err == nil && stored.Version != f.Version {
		err = fmt.Errorf("it has format version %d, and this program reads version %d", stored.Version, f.Version)
	}
	if err == nil {
		err = json.Unmarshal(stored.State, state, JSONOptions)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", f.Path, err)
	}
	return nil
}

// Save replaces the file atomically. Unlike package renameio, it works on Windows.
func (f StateFile) Save(state any) error {
	file, err := os.OpenFile(f.Path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	err = json.MarshalWrite(file, versionedState[any]{Version: f.Version, State: state}, JSONOptions)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), f.Path)
}
