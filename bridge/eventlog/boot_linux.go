package eventlog

import (
	"os"
	"strings"
)

// readBootID returns the kernel's boot ID, or "" if it is unavailable.
func readBootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
