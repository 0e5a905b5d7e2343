package usage

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokencounter"
)

const (
	userFileName    = "user-usage.json"
	userFileVersion = 1
	// saveDelay batches the reports of a busy workspace into one write.
	saveDelay = time.Second
)

// userFile is the stored form of a userStore.
type userFile struct {
	Version     int                         `json:"version"`
	UsersByDate map[string][]wire.UserUsage `json:"days"`
}

// userStore holds each user's usage for the last wire.MaxUsageDays days. It is
// independent of the sessions' logs, which are truncated and deleted.
type userStore struct {
	// path is empty if the file must not be overwritten.
	path string
	log  *slog.Logger

	saveMu sync.Mutex // Held during a write.

	mu          sync.Mutex
	usersByDate map[string][]wire.UserUsage
	isDirty     bool
	saveTimer   *time.Timer // Nil unless a save is scheduled.
}

func openUserStore(stateDir string, log *slog.Logger) *userStore {
	s := &userStore{path: filepath.Join(stateDir, userFileName), log: log, usersByDate: map[string][]wire.UserUsage{}}
	var stored userFile
	content, err := os.ReadFile(s.path)
	if err == nil {
		err = wire.Unmarshal(content, &stored)
	}
	switch {
	case stored.Version > userFileVersion:
		log.Error("The users' usage has a newer format, and is kept in memory only", "path", s.path, "version", stored.Version)
		s.path = ""
	case err == nil:
		maps.Copy(s.usersByDate, stored.UsersByDate)
	case !errors.Is(err, fs.ErrNotExist):
		log.Error("Cannot read the users' usage", "path", s.path, "error", errors.Join(err, os.Rename(s.path, s.path+".damaged")))
	}
	return s
}

// addUsage does no I/O.
func (s *userStore) addUsage(usage wire.UserUsage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	date, firstDate := tokencounter.FormatDate(now), tokencounter.FormatFirstDate(now, wire.MaxUsageDays)
	s.usersByDate[date], s.isDirty = addToUser(s.usersByDate[date], usage), true
	maps.DeleteFunc(s.usersByDate, func(date string, _ []wire.UserUsage) bool { return date < firstDate })
	if s.saveTimer == nil {
		s.saveTimer = time.AfterFunc(saveDelay, s.saveFile)
	}
}

// sumByUser returns the usage since firstDate, largest first.
func (s *userStore) sumByUser(firstDate string) (sums []wire.UserUsage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for date, users := range s.usersByDate {
		if date < firstDate {
			continue
		}
		for _, usage := range users {
			sums = addToUser(sums, usage)
		}
	}
	slices.SortFunc(sums, func(a, b wire.UserUsage) int {
		return cmp.Or(cmp.Compare(b.Sum(), a.Sum()), cmp.Compare(a.User, b.User))
	})
	return sums
}

func addToUser(users []wire.UserUsage, usage wire.UserUsage) []wire.UserUsage {
	index := slices.IndexFunc(users, func(other wire.UserUsage) bool { return other.User == usage.User })
	if index < 0 {
		return append(users, usage)
	}
	users[index].Turns += usage.Turns
	users[index].TokenUsage = users[index].Add(usage.TokenUsage)
	return users
}

// saveFile writes the file if it is out of date. After a failure, the next call tries again.
func (s *userStore) saveFile() {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	content := s.takeChanges()
	if content == nil {
		return
	}
	if err := renameio.WriteFile(s.path, content, 0o600, renameio.WithTempDir(filepath.Dir(s.path))); err != nil {
		s.log.Warn("Cannot store the users' usage", "error", err)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.isDirty = true
	}
}

// takeChanges returns the content to write, or nil, and cancels the scheduled save.
func (s *userStore) takeChanges() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.saveTimer != nil {
		s.saveTimer.Stop()
		s.saveTimer = nil
	}
	if !s.isDirty || s.path == "" {
		return nil
	}
	s.isDirty = false
	return wire.MustMarshal(userFile{Version: userFileVersion, UsersByDate: s.usersByDate})
}
