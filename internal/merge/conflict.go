package merge

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
)

// Reasons for conflicts.
const (
	reasonBothChanged   = "changed on both sides"
	reasonBothAdded     = "added on both sides with different content"
	reasonDeleted       = "deleted on one side and changed on the other"
	reasonSaved         = "saved during the merge"
	reasonCollision     = "collides with another changed path"
	reasonMissingLFS    = "only its Git LFS pointer is available, not its content"
	reasonUnreadable    = "not a readable file or a symbolic link"
	reasonUnwritable    = "cannot be written: "
	reasonObstructionOf = "would overwrite "
)

// Conflict is a path that cannot be merged.
type Conflict struct {
	// Path is relative to the checkout.
	Path   string
	Reason string
}

// ConflictError reports that no file was changed because of Conflicts.
type ConflictError struct {
	Conflicts []Conflict
}

func newConflictError(path, reason string) error {
	return &ConflictError{Conflicts: []Conflict{{Path: path, Reason: reason}}}
}

// newWriteConflictError attributes the error of a file operation to filePath, as for a read-only directory or a locked file.
func newWriteConflictError(filePath string, err error) error {
	if errno, isSystemError := errors.AsType[syscall.Errno](err); isSystemError {
		return newConflictError(filePath, reasonUnwritable+errno.Error())
	}
	return err
}

func (e *ConflictError) Error() string {
	descriptions := make([]string, len(e.Conflicts))
	for i, conflict := range e.Conflicts {
		descriptions[i] = fmt.Sprintf("%s (%s)", conflict.Path, conflict.Reason)
	}
	return "no file was changed: conflict in " + strings.Join(descriptions, ", ")
}
