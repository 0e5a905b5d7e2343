package wire

import (
	"context"
	"regexp"
)

// Caller identifies the origin of a call.
type Caller struct {
	// ClientID is empty for an anonymous call.
	ClientID string
	// SelfNamed is true if ClientID is valid without having been issued by the session:
	// an /acp connection is a client of each session that it uses.
	SelfNamed bool
	// Local is true for a loopback peer that shows no sign of being a proxy.
	Local bool
	// Passive is true for a request with PresencePassive, which no person is waiting for.
	Passive bool
	// Identity is what the caller's token authenticates.
	Identity
}

type callerKey struct{}

// WithCaller returns a context for the calls of caller.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerFrom returns the caller that WithCaller recorded.
func CallerFrom(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

const maxIDLength = 128

var idPattern = regexp.MustCompile(`^[A-Za-z0-9._:-]*$`)

// ValidateID returns an error with the given code unless id has at most 128 letters,
// digits and any of ._:-. The error's message refers to the id as field.
func ValidateID(code, field, id string) error {
	if len(id) > maxIDLength || !idPattern.MatchString(id) {
		return Errorf(code, "%s must be at most %d letters, digits and any of ._:-", field, maxIDLength)
	}
	return nil
}
