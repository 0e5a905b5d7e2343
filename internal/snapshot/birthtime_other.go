//go:build !linux

package snapshot

import "time"

// readBirthTime returns no time: on macOS, setting an earlier modification time also sets the birth time.
func readBirthTime(string) (_ time.Time, isKnown bool) { return time.Time{}, false }
