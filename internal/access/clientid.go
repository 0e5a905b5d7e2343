package access

import (
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

const (
	ownerSeparator = ":owner-"
	// ownerHashLength is in hexadecimal digits.
	ownerHashLength = 24
)

// ComputeOwnerSuffix returns the suffix of the client ids of identity, which is "" for the workspace token.
// It depends on neither the grant nor the daemon's state, so an id survives a renewal and a restart. It
// depends on the role, so a user's viewer token cannot read the streams of that user's developer token.
func ComputeOwnerSuffix(identity wire.Identity) string {
	if !identity.IsNamed() {
		return ""
	}
	return ownerSeparator + bearer.HashToken(string(identity.Role) + "\n" + identity.User + "\n" + identity.SharedWith)[:ownerHashLength]
}

// SplitClientID returns the name in a client id, and its owner suffix if it has one.
func SplitClientID(id string) (name, ownerSuffix string) {
	if index := len(id) - ownerHashLength - len(ownerSeparator); index >= 0 && strings.HasPrefix(id[index:], ownerSeparator) {
		return id[:index], id[index:]
	}
	return id, ""
}
