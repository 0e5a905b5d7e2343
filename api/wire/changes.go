package wire

// Events about the files that turns change.
const (
	// EventTurnChanges follows the end of each turn that has checkpoints, and precedes the session's next turn.
	EventTurnChanges EventType = "turn_changes" // TurnChanges
	// EventTurnUndone reports an undo. Its payload describes the undo itself, and has Undoes set.
	EventTurnUndone EventType = "turn_undone" // TurnChanges
)

// Limits of the lists and patches in this file.
const (
	// MaxListedFiles limits TurnChanges.Files and TurnChanges.Skipped.
	MaxListedFiles = 200
	// MaxDiffFiles limits Diff.Files.
	MaxDiffFiles = 3000
	// MaxFilePatchBytes limits one FileDiff.Patch, unless the request selects a path.
	MaxFilePatchBytes = 256 << 10
	// MaxDiffBytes limits the patches of one Diff.
	MaxDiffBytes = 8 << 20
)

// FileStatus is the kind of a file's change.
type FileStatus string

// The statuses.
const (
	FileAdded    FileStatus = "added"
	FileModified FileStatus = "modified"
	FileDeleted  FileStatus = "deleted"
	FileRenamed  FileStatus = "renamed"
)

// FileChange summarizes the change of one file.
type FileChange struct {
	// Path is relative to the workspace. Bytes that are not UTF-8 are replaced by U+FFFD.
	Path string `json:"path"`
	// OldPath is set for FileRenamed.
	OldPath   string     `json:"oldPath,omitzero"`
	Status    FileStatus `json:"status"`
	Additions int        `json:"additions"`
	Deletions int        `json:"deletions"`
	Binary    bool       `json:"binary,omitzero"`
	// Ambiguous is true if part of the change may not be this turn's: it happened while another turn
	// also ran, or after a crash had interrupted this turn, or it encloses a client's edit of the file.
	Ambiguous bool `json:"ambiguous,omitzero"`
}

// ChangeSummary lists changed files. The counts also cover the files that are beyond MaxListedFiles.
type ChangeSummary struct {
	Files     []FileChange `json:"files"`
	FileCount int          `json:"fileCount"`
	Additions int          `json:"additions"`
	Deletions int          `json:"deletions"`
}

// TurnNumber identifies a turn or an undo. Each session numbers them from 1.
type TurnNumber struct {
	SessionID string `json:"sessionId"`
	Turn      int    `json:"turn"`
}

// TurnChanges describes what a turn or an undo changed in the working tree.
type TurnChanges struct {
	TurnNumber
	// PromptID is absent for an undo that was not requested with /undo.
	PromptID string `json:"promptId,omitzero"`
	// EndedAt is in Unix milliseconds.
	EndedAt int64 `json:"endedAt"`
	ChangeSummary
	// Skipped names the changed files that are too large or unreadable. They have no diff, and an undo leaves them as they are.
	Skipped []string `json:"skipped,omitzero"`
	// Overlaps lists the other turns that were running when the Ambiguous files changed.
	Overlaps []TurnNumber `json:"overlaps,omitzero"`
	// Undoes is the turn that this undo reverted.
	Undoes int `json:"undoes,omitzero"`
	// UndonePromptID is the prompt whose changes this undo has reverted or, if Redo is true, restored.
	UndonePromptID string `json:"undonePromptId,omitzero"`
	// Redo is true if this undo restored a turn's changes, by reverting their undo.
	Redo bool `json:"redo,omitzero"`
	// UndoneBy is the undo that has reverted this turn, unless that was undone too.
	UndoneBy int `json:"undoneBy,omitzero"`
	// Actor sent the prompt, or requested the undo.
	Actor
}

// ListTurnChangesParams selects the turns of a session or, without SessionID, of all sessions.
type ListTurnChangesParams struct {
	SessionID string `json:"sessionId,omitzero"`
	// Limit is 100 by default.
	Limit int `json:"limit,omitzero"`
}

// TurnChangesList holds the stored turns that changed files, newest first.
type TurnChangesList struct {
	Turns   []TurnChanges `json:"turns"`
	HasMore bool          `json:"hasMore,omitzero"`
}

// TurnSelector selects a turn. Turn defaults to the last turn that changed files, is not undone, and is not an undo,
// in any session unless SessionID is set. With Turn, SessionID defaults to the session that changed files last.
type TurnSelector struct {
	SessionID string `json:"sessionId,omitzero"`
	Turn      int    `json:"turn,omitzero"`
}

// DiffFormat selects the members of a Diff.
type DiffFormat string

// The formats.
const (
	// DiffFiles, the default, sets Diff.Files with a patch for each.
	DiffFiles DiffFormat = "files"
	// DiffSummary sets Diff.Files without patches.
	DiffSummary DiffFormat = "summary"
	// DiffPatch sets Diff.Output to a patch that only names binary files.
	DiffPatch DiffFormat = "patch"
	// DiffFullPatch sets Diff.Output to a patch with the content of binary files.
	DiffFullPatch DiffFormat = "full-patch"
	// DiffStat sets Diff.Output to the output of `git diff --stat --summary`.
	DiffStat DiffFormat = "stat"
)

// DiffParams selects the content of a Diff.
type DiffParams struct {
	Format DiffFormat `json:"format,omitzero"`
	// Path limits Diff.Files to the file with this FileChange.Path.
	Path string `json:"path,omitzero"`
}

// TurnDiffParams selects the diff of a turn.
type TurnDiffParams struct {
	TurnSelector
	DiffParams
}

// Diff is the difference between two states of the working tree.
type Diff struct {
	// Turn is the selected turn. It is absent in the workspace's diff.
	Turn  *TurnChanges `json:"turn,omitzero"`
	Files []FileDiff   `json:"files"`
	// FileCount exceeds the length of Files if there are more than MaxDiffFiles.
	FileCount int `json:"fileCount"`
	// Output is git's output, byte for byte. Beyond MaxDiffBytes the request fails with CodeDiffTooLarge.
	Output   []byte   `json:"output,omitzero"`
	Warnings []string `json:"warnings,omitzero"`
}

// FileDiff is a file's change with its patch.
type FileDiff struct {
	FileChange
	// Patch is a unified diff that starts with "diff --git". Bytes that are not UTF-8 are replaced by U+FFFD.
	Patch string `json:"patch,omitzero"`
	// Truncated is true if Patch lacks its last lines, or all of them, because of a size limit.
	Truncated bool `json:"truncated,omitzero"`
}

// UndoParams requests the undo of a turn, or of an earlier undo.
type UndoParams struct {
	TurnSelector
	// DryRun returns the same result or error, and changes nothing.
	DryRun bool `json:"dryRun,omitzero"`
	// Force also reverts the Ambiguous files. It never overrides a conflict.
	Force bool `json:"force,omitzero"`
	// IncludeDiffs sets UndoResult.Diffs. It requires DryRun.
	IncludeDiffs bool `json:"includeDiffs,omitzero"`
}

// UndoResult describes an undo. After a dry run, Turn is zero.
type UndoResult struct {
	TurnChanges
	// Diffs has the patch that the undo would apply to each of Files, within the size limits of a Diff.
	Diffs    []FileDiff `json:"diffs,omitzero"`
	Warnings []string   `json:"warnings,omitzero"`
}

// FileConflict is an item of the detail "conflicts" of CodeUndoConflict.
type FileConflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}
