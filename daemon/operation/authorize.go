package operation

import (
	"cmp"
	"context"
	"fmt"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
)

// Authorize returns an error, and writes an audit line, unless the caller of ctx may call op with some params.
// Binding.Invoke repeats the check; a transport calls Authorize to deny a request before it reads the params.
func Authorize(ctx context.Context, op *wire.Operation, sessionID string) error {
	return requireRole(ctx, op.Name, op.Role, sessionID)
}

// requireRole is the daemon's only check of a role.
func requireRole(ctx context.Context, action string, required wire.Role, sessionID string) error {
	role := wire.CallerFrom(ctx).Role
	if role.Includes(required) {
		return nil
	}
	err := wire.Errorf(wire.CodeForbiddenRole, "%s requires the role %q, but the caller has the role %q", action, required, role).With("requiredRole", required)
	return audit.WriteDenial(ctx, action, err, map[string]any{"session": fmt.Sprintf("%.64s", sessionID)})
}

// BindClientID returns the client id that the caller of ctx has under the name id, which may already
// have the caller's owner suffix. Two users who choose the same name are therefore different clients.
// An error refers to id as field.
func BindClientID(ctx context.Context, field, id string) (string, error) {
	if id == "" {
		return "", nil
	}
	ownSuffix := access.ComputeOwnerSuffix(wire.CallerFrom(ctx).Identity)
	name, suffix := access.SplitClientID(id)
	if cmp.Or(suffix, ownSuffix) != ownSuffix {
		err := wire.Errorf(wire.CodeInvalidClientID, "%s belongs to another user or role: omit it to get a new client id", field)
		return "", audit.WriteDenial(ctx, "useClientId", err, nil)
	}
	return name + ownSuffix, wire.ValidateID(wire.CodeInvalidClientID, field, name)
}
