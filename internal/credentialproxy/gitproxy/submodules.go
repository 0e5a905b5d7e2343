package gitproxy

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

const (
	submoduleListFile    = "submodules.json"
	submoduleListVersion = 1
)

// submoduleList is the format of submoduleListFile.
type submoduleList struct {
	Version int      `json:"version"`
	URLs    []string `json:"urls"`
}

// WriteSubmoduleList stores the URLs of the cloned submodules in stateDir,
// which the agent cannot write. The checkout's own .gitmodules is not trusted after the clone.
func WriteSubmoduleList(stateDir string, urls []string) error {
	encoded, err := json.Marshal(submoduleList{Version: submoduleListVersion, URLs: urls})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(stateDir, 0o770); err != nil {
		return err
	}
	// The group can read it, since the pod's uid may change while its fsGroup owns the volume.
	return renameio.WriteFile(filepath.Join(stateDir, submoduleListFile), encoded, 0o660)
}

// ReadSubmoduleList returns the URLs that WriteSubmoduleList stored. If it stored none, the error is fs.ErrNotExist.
func ReadSubmoduleList(stateDir string) ([]string, error) {
	path := filepath.Join(stateDir, submoduleListFile)
	encoded, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var list submoduleList
	if err := json.Unmarshal(encoded, &list); err != nil {
		return nil, fmt.Errorf("parsing %s: %w", path, err)
	}
	if list.Version != submoduleListVersion {
		return nil, fmt.Errorf("%s has format version %d, expected %d", path, list.Version, submoduleListVersion)
	}
	return list.URLs, nil
}
