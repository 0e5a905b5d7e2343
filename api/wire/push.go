package wire

// EventPushed reports, in every live session and in the last one that changed files, a push that advanced a branch.
const EventPushed EventType = "workspace_pushed" // Pushed

// Pushed is the payload of EventPushed.
type Pushed struct {
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	Actor
}

// PushParams describes a push.
type PushParams struct {
	// Branch is the branch of origin to create or advance. The default is "qwen/" and the host name, which in a pod is the name of the workspace.
	Branch string `json:"branch,omitempty"`
	// Message is the message of the commit that is made if the checkout has uncommitted changes.
	Message string `json:"message,omitempty"`
	// ExpectedTree, if set, is a Command's EndTree. The push fails with CodeCheckoutChanged if the checkout's files differ from it.
	ExpectedTree string `json:"expectedTree,omitempty"`
}

// PushOutcome is what a successful push did.
type PushOutcome string

// The outcomes of a push.
const (
	PushUpdated PushOutcome = "updated"
	// PushUpToDate means that the branch already had the work, as after a retry.
	PushUpToDate PushOutcome = "up_to_date"
	// PushNoChanges means that the checkout does not differ from what was cloned. No branch was created.
	PushNoChanges PushOutcome = "no_changes"
)

// PushResult is the result of a push.
type PushResult struct {
	Outcome PushOutcome `json:"outcome"`
	Branch  string      `json:"branch"`
	// Commit is the commit that has the work. It is absent for PushNoChanges.
	Commit string `json:"commit,omitempty"`
	// PullRequestURL is the http or https link that the git server last printed for the branch.
	PullRequestURL string `json:"pullRequestUrl,omitempty"`
	// Warnings name changes that a commit cannot hold, such as edits inside a submodule.
	Warnings []string `json:"warnings,omitempty"`
}

// PushStatus reports whether deleting the checkout would lose work.
type PushStatus struct {
	HasUnpushedWork bool `json:"hasUnpushedWork"`
	// Reason names the first such work that was found, such as "there are uncommitted changes".
	Reason string `json:"reason,omitempty"`
}
