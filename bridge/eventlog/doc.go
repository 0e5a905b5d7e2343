// Package eventlog stores each session's events on disk, and lets any number of cursors read them
// independently.
//
// Event IDs increase by one from 1. An event is written to its file before a cursor can read it,
// and is synced within a second. A cursor after ID n returns n+1 next or a GapError; it never skips
// silently. Within an epoch, an ID always identifies the same event. The epoch changes whenever
// events that were read may have been lost.
//
// A writer never waits for a reader. The newest events are cached in memory until every cursor
// has read them, and a cursor that falls behind the cache reads the files.
//
// The lock order is Log.syncMu, Log.mu, Store.mu. All logs share Store.mu, so no I/O happens while
// it is held. README.md describes the file format.
package eventlog
