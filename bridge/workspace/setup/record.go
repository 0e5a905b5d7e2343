package setup

import (
	"crypto/sha256"
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
)

const (
	recordFile    = "setup.json"
	recordVersion = 1
)

// successRecord identifies the onCreate script that last succeeded on this volume.
type successRecord struct {
	Version        int    `json:"version"`
	OnCreateSHA256 string `json:"onCreateSHA256"`
}

func newSuccessRecord(script string) successRecord {
	return successRecord{Version: recordVersion, OnCreateSHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(script)))}
}

// hasSuccessRecord reports whether script has succeeded. With a missing or damaged record, the script runs again.
func hasSuccessRecord(stateDir, script string) bool {
	var stored successRecord
	content, err := os.ReadFile(filepath.Join(stateDir, recordFile))
	return err == nil && json.Unmarshal(content, &stored) == nil && stored == newSuccessRecord(script)
}

func writeSuccessRecord(stateDir, script string) error {
	content, err := json.Marshal(newSuccessRecord(script))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(stateDir, recordFile), content, 0o600)
}

func removeSuccessRecord(stateDir string) {
	_ = os.Remove(filepath.Join(stateDir, recordFile)) // There is no record before the first success.
}
