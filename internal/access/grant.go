// Package access defines the grants that give named users access to a workspace,
// their bearer tokens, and the file in which a daemon receives them.
//
// A token is GRANT-ID.SECRET, and a grant holds only the SHA-256 of SECRET. A verifier finds
// the grant by its id before it compares the hash, so a copy of another grant's hash opens nothing.
package access

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

const (
	maxIDLength  = 128
	maxNameBytes = 512
	idAlphabet   = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
)

// Grant gives the holder of a secret a role until it expires.
type Grant struct {
	ID string `json:"id"`
	wire.Actor
	Role wire.Role `json:"role"`
	// TokenSHA256 is the SHA-256 of the token's secret, in hexadecimal.
	TokenSHA256 string    `json:"tokenSHA256"`
	ExpiresAt   time.Time `json:"expiresAt"`
}

// Validate returns an error that names the first invalid field.
func (g *Grant) Validate() error {
	hash, hashErr := hex.DecodeString(g.TokenSHA256)
	switch {
	case !isValidID(g.ID):
		return fmt.Errorf("id must be 1 to %d letters, digits, hyphens and underscores", maxIDLength)
	case g.User == "" || !isValidName(g.User):
		return fmt.Errorf("user must be 1 to %d bytes of UTF-8 with no control character", maxNameBytes)
	case g.User == wire.TokenUser:
		return fmt.Errorf("user must not be %q, which is reserved for the workspace token", wire.TokenUser)
	case !isValidName(g.SharedWith):
		return fmt.Errorf("sharedWith must be at most %d bytes of UTF-8 with no control character", maxNameBytes)
	case !g.Role.Includes(wire.RoleViewer):
		return fmt.Errorf("role must be %q or %q, not %.40q", wire.RoleViewer, wire.RoleDeveloper, g.Role)
	case hashErr != nil || len(hash) != sha256.Size:
		return errors.New("tokenSHA256 must be a SHA-256 as 64 hexadecimal digits")
	case g.ExpiresAt.IsZero():
		return errors.New("expiresAt is required")
	}
	return nil
}

func isValidID(id string) bool {
	return id != "" && len(id) <= maxIDLength && strings.Trim(id, idAlphabet) == ""
}

func isValidName(name string) bool {
	return len(name) <= maxNameBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// MatchesSecret reports, in constant time, whether secret has the grant's hash. It ignores the expiry.
func (g *Grant) MatchesSecret(secret string) bool {
	return secret != "" && subtle.ConstantTimeCompare([]byte(bearer.HashToken(secret)), []byte(strings.ToLower(g.TokenSHA256))) == 1
}

// IsExpired reports whether the grant has expired at now.
func (g *Grant) IsExpired(now time.Time) bool { return !now.Before(g.ExpiresAt) }

// GenerateSecret returns a random secret, and the TokenSHA256 of its grant.
func GenerateSecret() (secret, sha256Hex string) {
	secret = rand.Text() + rand.Text()
	return secret, bearer.HashToken(secret)
}

// FormatToken returns the bearer token of a grant.
func FormatToken(grantID, secret string) string { return grantID + "." + secret }

// ParseToken is the inverse of FormatToken. A workspace token can have this form too.
func ParseToken(token string) (grantID, secret string, ok bool) {
	grantID, secret, _ = strings.Cut(token, ".")
	if !isValidID(grantID) || secret == "" {
		return "", "", false
	}
	return grantID, secret, true
}
