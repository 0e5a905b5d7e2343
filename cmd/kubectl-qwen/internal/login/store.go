package login

import (
	"context"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/apimachinery/pkg/types"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

const (
	recordVersion  = 1
	recordSuffix   = ".json"
	lockSuffix     = ".lock"
	lockRetryDelay = 20 * time.Millisecond
)

// Credential is the bearer token of a grant, or the workspace token. Its times are those of the local clock.
type Credential struct {
	Token string `json:"token"`
	// User, Role and the times are unset for the workspace token.
	User      string             `json:"user"`
	Role      v1alpha1.GrantRole `json:"role"`
	IssuedAt  time.Time          `json:"issuedAt"`
	ExpiresAt time.Time          `json:"expiresAt"`
}

// getRenewalTime returns the middle of the lifetime, so that a token that is handed out lasts at least half of it.
func (c Credential) getRenewalTime() time.Time {
	return c.IssuedAt.Add(c.ExpiresAt.Sub(c.IssuedAt) / 2)
}

// record is what is stored for one user of one workspace.
type record struct {
	Version int `json:"version"`
	// Role and TTLSeconds are the flags of the last `login`, which renewals repeat.
	Role       v1alpha1.GrantRole `json:"role,omitzero"`
	TTLSeconds int64              `json:"ttlSeconds,omitzero"`
	// Credentials has one for each role, because a running command keeps its role.
	Credentials map[v1alpha1.GrantRole]Credential `json:"credentials"`
}

// recordKey identifies a record.
type recordKey struct {
	host, user   string
	workspaceUID types.UID
}

// store keeps each record in a file that only the local user can read. A
// record is a cache: one that cannot be read is replaced by a new login.
type store struct {
	directory string
	warnf     func(format string, args ...any)
	// unsaved replaces the files once a write has failed, as in a read-only home directory.
	unsaved map[recordKey]*record
}

// updateRecord calls update with the record of key, and saves it if update
// changes it. It holds a file lock meanwhile, so that concurrent commands share one login.
func (s *store) updateRecord(ctx context.Context, key recordKey, update func(*record)) error {
	path := filepath.Join(s.directory, fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", key)))+recordSuffix)
	stored := &record{Version: recordVersion, Credentials: map[v1alpha1.GrantRole]Credential{}}
	if s.unsaved == nil {
		unlock, err := lockFile(ctx, path+lockSuffix)
		if err == nil {
			defer unlock()
			s.updateFile(key, path, stored, update)
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		s.stopSaving(err)
	}
	if s.unsaved[key] == nil {
		s.unsaved[key] = stored
	}
	update(s.unsaved[key])
	return nil
}

func (s *store) updateFile(key recordKey, path string, stored *record, update func(*record)) {
	var decoded record
	if content, err := os.ReadFile(path); err == nil && json.Unmarshal(content, &decoded) == nil && decoded.Version == recordVersion && decoded.Credentials != nil {
		stored = &decoded
	}
	previous := encodeRecord(stored)
	update(stored)
	if content := encodeRecord(stored); content != previous {
		deleteExpiredRecords(s.directory)
		if err := writePrivateFile(path, content); err != nil {
			s.stopSaving(err)
			s.unsaved[key] = stored
		}
	}
}

func (s *store) stopSaving(cause error) {
	s.warnf("cannot save the login (%v): pass a writable --cache-dir, or each command logs in again", cause)
	s.unsaved = map[recordKey]*record{}
}

func encodeRecord(r *record) string {
	content, _ := json.Marshal(r, json.Deterministic(true)) // Its strings were decoded from JSON or generated here.
	return string(content)
}

func lockFile(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path)
	_, err = lock.TryLockContext(ctx, lockRetryDelay)
	return func() { _ = lock.Unlock() }, err // The process's exit releases the lock too.
}

// writePrivateFile replaces the file at path, whatever its mode, with a new one of mode 0600.
func writePrivateFile(path, content string) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o600)
}

// deleteExpiredRecords deletes the files that are older than any valid grant, such as those of deleted workspaces.
func deleteExpiredRecords(directory string) {
	entries, _ := os.ReadDir(directory) // After any error, the files remain for the next call.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), recordSuffix) && time.Since(info.ModTime()) > v1alpha1.MaxGrantLifetime {
			_ = os.Remove(filepath.Join(directory, entry.Name()))
			_ = os.Remove(filepath.Join(directory, entry.Name()+lockSuffix))
		}
	}
}
