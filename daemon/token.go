package daemon

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"strings"
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

// Token is the hash of the workspace token. The zero value accepts none.
type Token struct{ current atomic.Pointer[tokenState] }

// tokenState is one token's hash, with a context that ends when the token is revoked.
type tokenState struct {
	hash   string
	ctx    context.Context
	revoke context.CancelFunc
}

// SetHash replaces the token, and cancels the requests and streams of the previous
// token. After an empty or malformed hash, no token is valid.
func (t *Token) SetHash(hash string) error {
	hash = strings.ToLower(hash)
	if current := t.current.Load(); current != nil && current.hash == hash {
		return nil
	}
	next := &tokenState{hash: hash}
	next.ctx, next.revoke = context.WithCancel(context.Background())
	if previous := t.current.Swap(next); previous != nil {
		previous.revoke()
	}
	if sum, err := hex.DecodeString(hash); hash != "" && (err != nil || len(sum) != sha256.Size) {
		return errors.New("a token's hash must be its SHA-256 as 64 hexadecimal digits")
	}
	return nil
}

// revokeUnless revokes the token unless it has hash.
func (t *Token) revokeUnless(hash string) {
	if current := t.current.Load(); current != nil && current.hash != hash {
		current.revoke()
	}
}

// verifyToken returns a context that ends when the token is replaced, or nil if token is invalid.
func (t *Token) verifyToken(token string) context.Context {
	current := t.current.Load()
	if current == nil || current.ctx.Err() != nil || token == "" || subtle.ConstantTimeCompare([]byte(bearer.HashToken(token)), []byte(current.hash)) != 1 {
		return nil
	}
	return current.ctx
}
