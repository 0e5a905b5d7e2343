// Package snapshot records a checkout's working tree as git trees, without writing to
// the checkout or to its repositories. Submodules are recorded recursively.
//
// Write and CompareWithBase compare the working tree with its base, the commit where its history diverges
// from what was cloned: commits, staged and unstaged edits, and new files that are not ignored.
// Their blobs are converted as `git add` converts them, so that they are comparable with commits.
//
// A Store compares the working tree with its own earlier states. Its blobs are the files' exact
// bytes, and it runs no filter or hook. Its directory has format version 1:
//
//	objects/        all objects, so that nothing depends on the user's repositories; a pack with a .keep file is a baseline
//	repositories/   a git directory with a split index for the checkout and for each repository inside it
//	snapshot.json   the latest Snapshot
package snapshot
