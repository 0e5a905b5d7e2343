package gitproxy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// PushPolicy specifies what the agent may push to the repository. The zero value admits nothing.
type PushPolicy struct {
	// Branches are patterns of branch names, in which "*" matches any characters, including "/".
	Branches []string
	// AllowAll admits every push, including tags, deletions and push options.
	AllowAll bool
}

func (p PushPolicy) admitsAnyPush() bool { return p.AllowAll || len(p.Branches) > 0 }

// findRejections returns nil if Branches admits push, and otherwise a reason for each of its updates.
func (p PushPolicy) findRejections(push pushRequest) (reasons []string) {
	branchPattern := p.compileBranches()
	for _, update := range push.updates {
		var reason string
		switch branch, isBranch := strings.CutPrefix(update.ref, "refs/heads/"); {
		case !isBranch:
			reason = "spec.git.pushBranches admits only branches; other refs need spec.git.allowPush"
		case !branchPattern.MatchString(branch):
			reason = fmt.Sprintf("spec.git.pushBranches admits only %s", strings.Join(p.Branches, ", "))
		case update.isDeletion:
			reason = "spec.git.pushBranches admits no deletion; that needs spec.git.allowPush"
		case strings.Contains(push.capabilities, "push-options"):
			// An option can merge a branch (GitLab) or publish the repository (Gitea).
			reason = "spec.git.pushBranches admits no push options; they need spec.git.allowPush"
		}
		reasons = append(reasons, reason)
	}
	if cmp.Or(reasons...) == "" {
		return nil
	}
	// The pack is not forwarded, so the admitted updates fail too.
	for index := range reasons {
		reasons[index] = cmp.Or(reasons[index], "another ref of this push was rejected")
	}
	return reasons
}

func (p PushPolicy) compileBranches() *regexp.Regexp {
	alternatives := slices.Clone(p.Branches)
	for index, pattern := range alternatives {
		alternatives[index] = strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?")), `\*`, ".*")
	}
	return regexp.MustCompile("^(?:" + strings.Join(alternatives, "|") + ")$")
}
