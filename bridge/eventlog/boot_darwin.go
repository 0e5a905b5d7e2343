package eventlog

import "syscall"

// readBootID returns the identifier of the current boot, or "" if it is unavailable.
func readBootID() string {
	id, _ := syscall.Sysctl("kern.bootsessionuuid")
	return id
}
