package process

import (
	"bytes"
	"iter"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Fields of /proc/PID/stat, counted from the one after the command's name.
const (
	fieldState            = 0
	fieldParent           = 1
	fieldSession          = 3
	fieldEnvironmentStart = 47
	fieldEnvironmentEnd   = 48
)

// entry is a row of the process table.
type entry struct {
	parent, session int
	zombie          bool
}

func listPIDs() iter.Seq[int] {
	return func(yield func(int) bool) {
		files, _ := os.ReadDir("/proc") // Without /proc the list is empty.
		for _, file := range files {
			if pid, err := strconv.Atoi(file.Name()); err == nil && !yield(pid) {
				return
			}
		}
	}
}

func readEntry(pid int) (e entry, found bool) {
	fields := readStatFields(pid)
	if len(fields) <= fieldSession {
		return e, false
	}
	e.zombie = fields[fieldState] == "Z"
	e.parent, _ = strconv.Atoi(fields[fieldParent])
	e.session, _ = strconv.Atoi(fields[fieldSession])
	return e, true
}

// readStatFields returns no fields if the process does not exist.
func readStatFields(pid int) []string {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name before the fields may itself contain spaces and parentheses.
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

func getOwnSession() int {
	session, _ := unix.Getsid(0) // It cannot fail for the caller.
	return session
}
