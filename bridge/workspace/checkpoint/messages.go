package checkpoint

import (
	"fmt"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// maxNamedPaths limits the paths in one message.
const maxNamedPaths = 10

func formatPaths[Path ~string](paths []Path) string {
	var names []string
	for _, path := range paths[:min(len(paths), maxNamedPaths)] {
		names = append(names, toValidUTF8(string(path)))
	}
	if len(paths) > maxNamedPaths {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(paths)-maxNamedPaths)
	}
	return strings.Join(names, ", ")
}

// describeOverlaps completes the phrase "may have been changed".
func describeOverlaps(overlaps []wire.TurnNumber) string {
	if len(overlaps) == 0 {
		return "by a client's edit, or while the daemon was not running"
	}
	var turns []string
	for _, overlap := range overlaps {
		turns = append(turns, fmt.Sprintf("turn %d of session %s", overlap.Turn, overlap.SessionID))
	}
	return "by " + strings.Join(turns, " or ")
}

func listWarnings(turn *wire.TurnChanges, ambiguousCount int) (warnings []string) {
	if len(turn.Skipped) > 0 {
		warnings = append(warnings, "left out because they are too large, unreadable or ignored: "+formatPaths(turn.Skipped))
	}
	if ambiguousCount > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of these files may have been changed %s", ambiguousCount, describeOverlaps(turn.Overlaps)))
	}
	return warnings
}
