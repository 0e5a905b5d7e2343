package wire

// Role is the level of access that a caller has to a workspace.
type Role string

// The roles.
const (
	// RoleViewer may list and read sessions and their events, changes and usage.
	RoleViewer Role = "viewer"
	// RoleDeveloper may call every operation.
	RoleDeveloper Role = "developer"
)

// Includes reports whether r may call an operation that requires the given role.
// An unknown role includes no role, and no role includes it.
func (r Role) Includes(required Role) bool {
	return r == RoleDeveloper && required == RoleDeveloper || (r == RoleDeveloper || r == RoleViewer) && required == RoleViewer
}
