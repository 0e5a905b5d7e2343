package daemon

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
)

// Grants holds the grants that are in effect. The zero value has none.
type Grants struct{ current atomic.Pointer[grantSet] }

// grantSet is the immutable content of one version of the grants file.
type grantSet struct {
	digest string
	byID   map[string]*activeGrant
}

// activeGrant is a grant with a context that ends when the grant expires or is revoked.
type activeGrant struct {
	access.Grant
	ctx    context.Context
	revoke context.CancelFunc
}

// Load replaces the grants with those in content, and cancels the requests and streams of each grant
// that was removed or changed. If content is invalid, no grant is valid. Calls must not be concurrent.
func (g *Grants) Load(content string) error {
	grants, err := access.ParseGrants(content)
	previous, next := g.getCurrent(), &grantSet{byID: make(map[string]*activeGrant, len(grants))}
	if err == nil {
		next.digest = access.ComputeDigest(content)
	}
	for _, grant := range grants {
		grant.ExpiresAt = grant.ExpiresAt.UTC() // Makes equal times comparable with ==.
		active := previous.byID[grant.ID]
		if active == nil || active.Grant != grant {
			active = &activeGrant{Grant: grant}
			active.ctx, active.revoke = context.WithDeadline(context.Background(), grant.ExpiresAt)
		}
		next.byID[grant.ID] = active
	}
	g.current.Store(next)
	for id, active := range previous.byID {
		if next.byID[id] != active {
			active.revoke()
		}
	}
	return err
}

// revokeExcept revokes each grant whose id is not in retainedIDs.
func (g *Grants) revokeExcept(retainedIDs []string) {
	for id, active := range g.getCurrent().byID {
		if !slices.Contains(retainedIDs, id) {
			active.revoke()
		}
	}
}

func (g *Grants) getCurrent() *grantSet {
	if current := g.current.Load(); current != nil {
		return current
	}
	return new(grantSet)
}

// verifyToken returns the identity of the grant that token proves, with a context that ends with
// that grant. The context is nil if token is invalid, and the identity is zero unless the grant has only expired.
func (g *Grants) verifyToken(token string) (wire.Identity, context.Context) {
	id, secret, _ := access.ParseToken(token)
	grant := g.getCurrent().byID[id]
	if grant == nil || !grant.MatchesSecret(secret) || errors.Is(grant.ctx.Err(), context.Canceled) {
		return wire.Identity{}, nil
	}
	identity := wire.Identity{Actor: grant.Actor, Role: grant.Role, ExpiresAt: grant.ExpiresAt}
	if grant.IsExpired(time.Now()) {
		return identity, nil
	}
	return identity, grant.ctx
}
