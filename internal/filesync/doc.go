// Package filesync holds what both ends of `kubectl qwen connect --sync` share.
// Package syncclient is the local end, and bridge/workspace/syncserver the workspace's.
//
// Each path has a base: its last version that both sides have merged. A push merges
// the changes from the base to the local files into the workspace, and a pull does the
// reverse. The base of each merged path then advances to the sender's version. The
// base of a conflict stays, so the conflict is retried until it is resolved.
//
// The base is not stored as a tree, which would cost time in proportion to the
// checkout. Each side has a [Cursor], and the local end stores both.
package filesync
