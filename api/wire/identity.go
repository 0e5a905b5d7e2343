package wire

import "time"

// TokenUser is the user name of requests that present the workspace token.
const TokenUser = "token"

// Actor names the person behind a call or an event. It is zero in an
// event that the daemon or the agent caused.
type Actor struct {
	User string `json:"user,omitzero"`
	// SharedWith is the label of the link that User shared, if the call came through such a link.
	SharedWith string `json:"sharedWith,omitzero"`
}

// IsNamed reports whether the actor is one person, and not any holder of the workspace token.
func (a Actor) IsNamed() bool { return a.User != "" && a.User != TokenUser }

// DisplayName returns the actor's name for people. It is untrusted text.
func (a Actor) DisplayName() string {
	if a.SharedWith == "" {
		return a.User
	}
	return a.User + " (shared with " + a.SharedWith + ")"
}

// Identity is what a bearer token authenticates.
type Identity struct {
	Actor
	Role Role `json:"role"`
	// ExpiresAt is absent for the workspace token.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// IsReadOnly reports whether the calls of this identity must have no effect on a session or the agent.
func (i Identity) IsReadOnly() bool { return i.Role == RoleViewer }
