package gitrepo

import (
	"os"
	"path/filepath"
)

// OperationRebase is a result of FindUnfinishedOperation.
const OperationRebase = "rebase"

// operationMarkers lists the entries of a git directory that mark an operation as in progress. A rebase can include the others.
var operationMarkers = []struct{ name, operation string }{
	{"rebase-merge", OperationRebase},
	{"rebase-apply", OperationRebase},
	{"MERGE_HEAD", "merge"},
	{"CHERRY_PICK_HEAD", "cherry-pick"},
	{"REVERT_HEAD", "revert"},
}

// FindUnfinishedOperation returns the git command that is in progress in gitDir, or "".
func FindUnfinishedOperation(gitDir string) string {
	for _, marker := range operationMarkers {
		if _, err := os.Lstat(filepath.Join(gitDir, marker.name)); err == nil {
			return marker.operation
		}
	}
	return ""
}
