package repository

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	recordFile    = ".qwend-repository.json"
	recordVersion = 1
)

// record is the content of recordFile. The zero value stands for a volume without that file.
type record struct {
	Version int `json:"version"`
	// URL is the repository that the volume is bound to, without credentials, or "" if there is none.
	URL string `json:"url"`
	// WorkspaceUID identifies the last workspace that used the volume.
	WorkspaceUID string `json:"workspaceUID"`
}

func readRecord(volumeDir string) (record, error) {
	data, err := os.ReadFile(filepath.Join(volumeDir, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, nil
	}
	var stored record
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err == nil && stored.Version != recordVersion {
		err = fmt.Errorf("unsupported version %d", stored.Version)
	}
	if err != nil {
		return record{}, fmt.Errorf("reading %s in the volume's root directory (storage.existingClaim overwrites it): %w", recordFile, err)
	}
	return stored, nil
}

func writeRecord(volumeDir string, r record) error {
	volume, err := os.OpenRoot(volumeDir)
	if err != nil {
		return err
	}
	defer volume.Close()
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return replaceFile(volume, recordFile, append(data, '\n'))
}

// replaceFile replaces the file called name atomically, so that a crash or a full volume leaves its old content.
func replaceFile(root *os.Root, name string, content []byte) error {
	temporaryName := name + ".qwend-new"
	if err := root.RemoveAll(temporaryName); err != nil {
		return err
	}
	file, err := root.OpenFile(temporaryName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o664)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, root.Remove(temporaryName))
	}
	return root.Rename(temporaryName, name)
}
