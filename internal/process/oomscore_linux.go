package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

const maxOOMScore = 1000

func raiseOOMScore(pid int, priority OOMPriority) {
	text, _ := os.ReadFile("/proc/self/oom_score_adj")
	if own, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		// Rounding up keeps the agent above a daemon that Kubernetes has given 999.
		writeOOMScore(pid, own+((maxOOMScore-own)*int(priority)+99)/100)
	}
}

// writeOOMScore also updates the children that pid forked before the write.
// The child cannot inherit the score instead: the daemon is undumpable, so it
// may not write its own oom_score_adj.
func writeOOMScore(pid, score int) {
	if os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(strconv.Itoa(score)), 0) != nil {
		return
	}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for field := range strings.FieldsSeq(string(children)) {
		if child, err := strconv.Atoi(field); err == nil {
			writeOOMScore(child, score)
		}
	}
}
