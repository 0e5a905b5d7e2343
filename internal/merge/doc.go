// Package merge applies changes to a working tree with a three-way merge. Undo,
// pull and both directions of sync use it.
//
// [NewPlan] compares each changed path's base and target with the working file,
// and [Plan.Apply] writes the result. Both take time in proportion to the changed
// files, not to the checkout. These invariants hold:
//
//   - No edit is overwritten. A file is moved aside, checked against the content
//     that was merged, and replaced with an operation that fails if the path exists.
//     It makes no difference whether git tracks or ignores the file.
//   - Apply changes all files or none. It writes a journal first, from which
//     [RecoverTransaction] rolls back the work of a process that was killed.
//   - The changes are untrusted. Nothing is written outside the checkout, into a
//     .git directory or through a symbolic link, and no merge driver runs.
//   - The content of a Git LFS file is never replaced with its pointer.
package merge
