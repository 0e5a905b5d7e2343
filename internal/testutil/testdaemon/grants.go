package testdaemon

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// GrantsFile is a file for --grants-file. A running daemon applies a change within a second.
type GrantsFile struct {
	Path string

	t      testing.TB
	grants []access.Grant
}

// NewGrantsFile creates a file with no grant.
func NewGrantsFile(t testing.TB) *GrantsFile {
	f := &GrantsFile{Path: filepath.Join(t.TempDir(), "grants.json"), t: t}
	f.writeGrants()
	return f
}

// Add adds a grant, and returns its token. If identity has no expiry, the grant lasts an hour.
func (f *GrantsFile) Add(identity wire.Identity) (token string) {
	secret, hash := access.GenerateSecret()
	grant := access.Grant{ID: uuid.New().String(), Actor: identity.Actor, Role: identity.Role, TokenSHA256: hash, ExpiresAt: identity.ExpiresAt}
	if grant.ExpiresAt.IsZero() {
		grant.ExpiresAt = time.Now().Add(time.Hour)
	}
	f.grants = append(f.grants, grant)
	f.writeGrants()
	return access.FormatToken(grant.ID, secret)
}

// Revoke removes the grant of token.
func (f *GrantsFile) Revoke(token string) {
	id, _, _ := access.ParseToken(token)
	f.grants = slices.DeleteFunc(f.grants, func(grant access.Grant) bool { return grant.ID == id })
	f.writeGrants()
}

// Content returns the file's content.
func (f *GrantsFile) Content() string { return access.EncodeGrants(f.grants) }

func (f *GrantsFile) writeGrants() {
	testutil.WriteFile(f.t, f.Path+".new", f.Content())
	testutil.RequireNoError(f.t, os.Rename(f.Path+".new", f.Path))
}
