package process

import (
	"os"
	"strings"
	"unsafe"
)

// ScrubEnvironment removes the named variables from this process's environment. On
// Linux it also erases them from /proc, and makes the process's memory and
// file descriptors inaccessible to other processes of the same uid.
func ScrubEnvironment(names ...string) error {
	for _, name := range names {
		if err := os.Unsetenv(name); err != nil {
			return err
		}
	}
	return scrubProcess(names)
}

// HideArgument overwrites a flag's value in the command line that ps shows.
// Parsed flags share those bytes, so the caller must use the returned copy.
func HideArgument(value string) string {
	kept := strings.Clone(value)
	for _, argument := range os.Args[1:] {
		if kept == "" || argument != kept && !strings.HasSuffix(argument, "="+kept) {
			continue
		}
		// The runtime does not copy arguments: these are the kernel's bytes.
		shown := unsafe.Slice(unsafe.StringData(argument), len(argument))
		copy(shown[len(argument)-len(kept):], strings.Repeat("*", len(kept)))
	}
	return kept
}
