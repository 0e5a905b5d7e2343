// Package checkpoint attributes changes of the working tree to turns, and reverts them.
//
// A snapshot.Store records the working tree when a turn starts and when it ends. The
// difference between two consecutive recordings belongs to the turns that were running
// between them. If there are several, its files are ambiguous in each of them.
//
// A finished turn keeps two trees with only the paths that it changed. An undo merges
// their reverse into the working tree, and is stored as a turn itself, so it can be undone.
//
// The directory has format version 1:
//
//	store/       the snapshot.Store
//	state.json   each session's last turn number, the running turns, and the snapshot that they continue from
//	turns/       one file for each finished turn that changed a file, or whose checkpoint failed
//
// A turn or undo stays in state.json until its event is logged, so the next process finishes
// one that a crash has interrupted. Only git objects are synced: a power loss may
// lose the latest turns, but not the content that an undo has replaced.
package checkpoint
