package snapshot

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"time"
)

// storeVersion is the format version of a store's directory.
const storeVersion = 1

// ErrNewerFormat reports stored data that a later release has written.
var ErrNewerFormat = errors.New("written by a later release")

// Snapshot is one recording of a working tree. It is immutable.
type Snapshot struct {
	// Tree holds the files that are tracked or not ignored. The files of submodules
	// and of other repositories inside the checkout are ordinary entries.
	Tree string
	// Repositories lists the directories of those repositories.
	Repositories []string
	// Skipped holds, by path, the files that Tree lacks because they are too large or unreadable.
	Skipped map[string]FileStamp
	// StartedAt is zero for the snapshot of an earlier process.
	StartedAt time.Time

	// trees holds the tree of each repository, by directory.
	trees map[string]string
	// ignored holds the paths of ignored files and directories.
	ignored map[string]bool
}

// FileStamp is the metadata by which a change of a file is detected without reading it. It is zero for a missing file.
type FileStamp struct {
	Size      int64       `json:"size"`
	ModTimeNs int64       `json:"modTimeNs"`
	Mode      fs.FileMode `json:"mode"`
}

func newFileStamp(info fs.FileInfo) FileStamp {
	return FileStamp{Size: info.Size(), ModTimeNs: info.ModTime().UnixNano(), Mode: info.Mode()}
}

// IsOmitted reports whether filePath was skipped or ignored, or was in an ignored directory.
func (s *Snapshot) IsOmitted(filePath string) bool {
	if _, isSkipped := s.Skipped[filePath]; isSkipped {
		return true
	}
	for ; filePath != "." && filePath != "/"; filePath = path.Dir(filePath) {
		if s.ignored[filePath] {
			return true
		}
	}
	return false
}

// ListSkippedChanges returns the paths that differ from before, and that s or before has skipped.
func (s *Snapshot) ListSkippedChanges(before *Snapshot) (paths []string) {
	for filePath, stamp := range s.Skipped {
		if before.Skipped[filePath] != stamp {
			paths = append(paths, filePath)
		}
	}
	for filePath := range before.Skipped {
		if _, isSkipped := s.Skipped[filePath]; !isSkipped && !s.IsOmitted(filePath) {
			paths = append(paths, filePath)
		}
	}
	return paths
}

func (s *Snapshot) hasSameContent(other *Snapshot) bool {
	return other != nil && maps.Equal(s.trees, other.trees) && maps.Equal(s.Skipped, other.Skipped) && maps.Equal(s.ignored, other.ignored)
}

// storedSnapshot is the file of a store's latest Snapshot.
type storedSnapshot struct {
	Version int                `json:"version"`
	Tree    string             `json:"tree"`
	Trees   map[Path]string    `json:"trees"`
	Skipped map[Path]FileStamp `json:"skipped"`
	Ignored []Path             `json:"ignored"`
}

// Path is a file's path, which is percent-encoded in JSON because it need not be UTF-8.
type Path string

// MarshalText implements encoding.TextMarshaler.
func (p Path) MarshalText() ([]byte, error) { return []byte(url.PathEscape(string(p))), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Path) UnmarshalText(text []byte) error {
	decoded, err := url.PathUnescape(string(text))
	*p = Path(decoded)
	return err
}

func convertKeys[To, From ~string, V any](source map[From]V) map[To]V {
	converted := make(map[To]V, len(source))
	for key, value := range source {
		converted[To(key)] = value
	}
	return converted
}

// MarshalJSON implements json.Marshaler.
func (s *Snapshot) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedSnapshot{
		Version: storeVersion, Tree: s.Tree, Trees: convertKeys[Path](s.trees), Skipped: convertKeys[Path](s.Skipped),
		Ignored: slices.Collect(maps.Keys(convertKeys[Path](s.ignored))),
	})
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Snapshot) UnmarshalJSON(content []byte) error {
	var stored storedSnapshot
	if err := json.Unmarshal(content, &stored); stored.Version > storeVersion {
		return fmt.Errorf("%w: format version %d, and this program reads version %d", ErrNewerFormat, stored.Version, storeVersion)
	} else if err != nil {
		return err
	}
	*s = Snapshot{Tree: stored.Tree, Skipped: convertKeys[string](stored.Skipped), trees: convertKeys[string](stored.Trees), ignored: map[string]bool{}}
	for _, ignoredPath := range stored.Ignored {
		s.ignored[string(ignoredPath)] = true
	}
	s.Repositories = slices.DeleteFunc(slices.Sorted(maps.Keys(s.trees)), func(dir string) bool { return dir == "" })
	return nil
}

// loadSnapshot returns nil if the file is missing or damaged, since a new recording replaces it.
func loadSnapshot(filePath string) (*Snapshot, error) {
	content, err := os.ReadFile(filePath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	snapshot := new(Snapshot)
	if err := snapshot.UnmarshalJSON(content); errors.Is(err, ErrNewerFormat) {
		return nil, fmt.Errorf("%s: %w", filePath, err)
	} else if snapshot.Tree == "" {
		snapshot = nil
	}
	return snapshot, nil
}

func saveSnapshot(filePath string, snapshot *Snapshot) error {
	content, err := snapshot.MarshalJSON()
	if err != nil {
		return err
	}
	return ReplaceFile(filePath, content)
}

// ReplaceFile writes filePath so that a killed process leaves its old or its new content.
func ReplaceFile(filePath string, content []byte) error {
	if err := os.WriteFile(filePath+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(filePath+".new", filePath)
}
