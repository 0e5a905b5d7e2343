package syncclient

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync/exclusion"
	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
)

// maxListedItems limits the items that a message names.
const maxListedItems = 10

// Report is the outcome of an operation. It is also valid after an error.
type Report struct {
	// SentCount and ReceivedCount are the numbers of merged changes.
	SentCount, ReceivedCount int
	// Conflicts are all unresolved conflicts, sorted by path.
	Conflicts []merge.Conflict
	// Notices are sentences for the user. A client reports each cause once.
	Notices []string
}

// reporter collects the next Report.
type reporter struct {
	next Report
	// incomingConflicts are those of the last pull, and outgoingConflicts and deferredPaths those of the last push.
	incomingConflicts, outgoingConflicts []merge.Conflict
	deferredPaths                        []string
	// isReported holds the paths that a notice has named as excluded.
	isReported map[string]bool
}

func newReporter() *reporter { return &reporter{isReported: map[string]bool{}} }

func (r *reporter) takeReport() (report Report) {
	report, r.next = r.next, Report{}
	report.Conflicts = slices.Concat(r.incomingConflicts, r.outgoingConflicts)
	slices.SortStableFunc(report.Conflicts, func(a, b merge.Conflict) int { return strings.Compare(a.Path, b.Path) })
	report.Conflicts = slices.CompactFunc(report.Conflicts, func(a, b merge.Conflict) bool { return a.Path == b.Path })
	return report
}

func (r *reporter) addNoticef(format string, args ...any) {
	r.next.Notices = append(r.next.Notices, fmt.Sprintf(format, args...))
}

// addPathNotice adds nothing if paths is empty.
func (r *reporter) addPathNotice(format string, paths []string) {
	if slices.Sort(paths); len(paths) > 0 {
		r.addNoticef(format, AbbreviateList(paths))
	}
}

func (r *reporter) addWarnings(warnings []string) { r.addPathNotice("%s.", warnings) }

func (r *reporter) addPull(mergedCount int, conflicts []merge.Conflict) {
	r.next.ReceivedCount += mergedCount
	r.incomingConflicts = conflicts
}

// addPush accepts conflicts only for changes, because ResolveConflicts would send any other file that the workspace names.
func (r *reporter) addPush(changes []gitrepo.Change, response filesync.Payload) {
	isSent := filesync.NewSet(filesync.ListPaths(changes))
	r.outgoingConflicts = slices.DeleteFunc(response.Conflicts, func(conflict merge.Conflict) bool { return !isSent(conflict.Path) })
	r.deferredPaths = response.DeferredPaths
	r.next.SentCount += len(changes) - len(r.outgoingConflicts) - len(r.deferredPaths)
	r.addPathNotice("Merged only after the running turn, which has changed the same files: %s.", r.selectUnreported(r.deferredPaths))
	r.addWarnings(response.Warnings)
}

var exclusionFormats = map[exclusion.Reason]string{
	exclusion.Ignored:           "Not synced, because your checkout ignores them: %s.",
	exclusion.PreviouslyIgnored: "Not synced, because they were ignored until the workspace changed the ignore rules: %s. Send /sync accept-rules to sync them.",
	exclusion.Filtered:          "Not synced, because they have a git filter: %s.",
	exclusion.Disregarded:       "Not synced, because they are outside your sparse checkout, or marked skip-worktree or assume-unchanged: %s.",
	exclusion.GitConfig:         "Not synced, because git reads its configuration from them: %s.",
}

func (r *reporter) addExclusions(excluded map[string]exclusion.Reason) {
	pathsByReason := map[exclusion.Reason][]string{}
	for path, reason := range excluded {
		pathsByReason[reason] = append(pathsByReason[reason], path)
	}
	for _, reason := range slices.Sorted(maps.Keys(pathsByReason)) {
		r.addPathNotice(exclusionFormats[reason], r.selectUnreported(pathsByReason[reason]))
	}
}

// addSideChanges reports what a side has come to leave out.
func (r *reporter) addSideChanges(before, after sideState) {
	var skipped []string
	for path, stamp := range after.Skipped {
		if before.Skipped[path] != stamp {
			skipped = append(skipped, path)
		}
	}
	r.addPathNotice("Not synced, because they are too large or unreadable: %s.", r.selectUnreported(skipped))
	r.addPathNotice("Not synced, because they are repositories that the two sides do not share: %s.",
		r.selectUnreported(slices.DeleteFunc(slices.Clone(after.UnsharedDirs), filesync.NewSet(before.UnsharedDirs))))
}

func (r *reporter) selectUnreported(paths []string) (unreported []string) {
	for _, path := range paths {
		if !r.isReported[path] {
			r.isReported[path], unreported = true, append(unreported, path)
		}
	}
	return unreported
}

func (r *reporter) listConflictPaths() []string {
	return listConflictPaths(slices.Concat(r.incomingConflicts, r.outgoingConflicts))
}

// selectConflictPaths returns the distinct conflicts that are in selected, or in a directory of selected.
func (r *reporter) selectConflictPaths(selected []string) []string {
	paths := slices.DeleteFunc(r.listConflictPaths(), func(path string) bool { return !filesync.IsInDirs(path, selected) })
	slices.Sort(paths)
	return slices.Compact(paths)
}

func listConflictPaths(conflicts []merge.Conflict) (paths []string) {
	for _, conflict := range conflicts {
		paths = append(paths, conflict.Path)
	}
	return paths
}

// AbbreviateList joins the first items, and counts the others.
func AbbreviateList(items []string) string {
	if len(items) <= maxListedItems {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListedItems], ", "), len(items)-maxListedItems)
}
