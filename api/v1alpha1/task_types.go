package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// QwenTask gives an agent one prompt in a new workspace, checks the result and pushes it to a branch.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=qtask
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Attempt",type=integer,JSONPath=`.status.attempt`
// +kubebuilder:printcolumn:name="Branch",type=string,JSONPath=`.status.branch`
// +kubebuilder:printcolumn:name="Workspace",type=string,JSONPath=`.status.workspaceName`
// +kubebuilder:printcolumn:name="Commit",type=string,JSONPath=`.status.commit`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",message="the name also names a workspace: use at most 63 lowercase letters, digits and hyphens, starting with a letter"
type QwenTask struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec QwenTaskSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status QwenTaskStatus `json:"status,omitzero"`
}

// GetBranch returns spec.branch or its default.
func (t *QwenTask) GetBranch() string {
	if t.Spec.Branch != "" {
		return t.Spec.Branch
	}
	return "qwen/" + t.Name
}

// QwenTaskList is a list of tasks.
//
// +kubebuilder:object:root=true
type QwenTaskList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []QwenTask `json:"items"`
}

// QwenTaskSpec describes a task. Only maxAttempts, timeout and ttlAfterFinished can change.
//
// +kubebuilder:validation:XValidation:rule="has(self.check) == has(oldSelf.check) && has(self.branch) == has(oldSelf.branch)",message="check and branch are immutable: create another task"
type QwenTaskSpec struct {
	// Prompt is sent to the agent once.
	// +kubebuilder:validation:MaxLength=131072
	// +kubebuilder:validation:XValidation:rule="self.trim() != ''",message="must not be blank"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable: create another task"
	Prompt string `json:"prompt"`
	// Workspace is the spec of the task's workspace. The task replaces `git.allowPush` and
	// `git.pushBranches` with its branch, and `sessions.permissionPolicy` with first-responder.
	// +kubebuilder:validation:XValidation:rule="self.?git.url.hasValue() || has(self.templateRef)",message="a task needs a repository: set git.url, or a templateRef whose template has one"
	// +kubebuilder:validation:XValidation:rule="!self.?git.allowedURLPrefixes.hasValue()",message="git.allowedURLPrefixes is valid only in a template"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable: edit the QwenWorkspace that status.workspaceName names"
	Workspace QwenWorkspaceSpec `json:"workspace"`
	// Check runs with `sh -c` in the checkout after each turn, without approval, and must exit with status 0.
	// +kubebuilder:validation:MaxLength=32768
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable: create another task"
	Check string `json:"check,omitempty"`
	// MaxAttempts limits the turns: the first, and one after each failed check or lost pod.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	MaxAttempts int32 `json:"maxAttempts,omitempty"`
	// Branch receives the work, and is never force-pushed. Default: `qwen/NAME`.
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:XValidation:rule=`!self.matches(r'[[:cntrl:] ~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[/.]$|^refs/|^(@|HEAD)$')`,message="must be a valid git branch name, without refs/heads/"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable: create another task"
	Branch string `json:"branch,omitempty"`
	// Timeout, from the task's creation, cancels the turn or check and fails the task. 0 means no limit.
	// +kubebuilder:default="1h"
	Timeout *Duration `json:"timeout,omitempty"`
	// TTLAfterFinished deletes the finished task with its workspace and volume, unless work was not pushed. Default: never.
	TTLAfterFinished *Duration `json:"ttlAfterFinished,omitempty"`
}

// QwenTaskStatus is the progress and the result of a task.
type QwenTaskStatus struct {
	// Phase is Pending, Running, WaitingForApproval, Succeeded or Failed.
	Phase TaskPhase `json:"phase,omitempty"`
	// Conditions are Ready, which is true on success, and while they are true: Reconciling, Stalled and Retained.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// WorkspaceName is the task's workspace.
	WorkspaceName string `json:"workspaceName,omitempty"`
	// SessionID is the session of the task's turns.
	SessionID string `json:"sessionID,omitempty"`
	// Attempt counts from 1.
	Attempt int32 `json:"attempt,omitempty"`
	// Branch is the branch that the task pushes.
	Branch string `json:"branch,omitempty"`
	// Commit is the pushed commit. It is empty if nothing changed.
	Commit string `json:"commit,omitempty"`
	// PullRequestURL is the link that the git server printed for the push.
	PullRequestURL string `json:"pullRequestURL,omitempty"`
	// Summary is the agent's last message, at most 2 KiB.
	Summary string `json:"summary,omitempty"`
	// CheckOutput is the last 2 KiB of the output of the check that failed the task.
	CheckOutput string `json:"checkOutput,omitempty"`
	// Usage counts the workspace's tokens when the task finished.
	Usage *TaskUsage `json:"usage,omitempty"`
	// CompletionTime is when the task succeeded or failed.
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
}

// TaskUsage counts the tokens of a task.
type TaskUsage struct {
	// InputTokens includes the cached tokens.
	InputTokens int64 `json:"inputTokens"`
	// OutputTokens includes reasoning.
	OutputTokens int64 `json:"outputTokens"`
	// CachedTokens were read from the provider's cache.
	CachedTokens int64 `json:"cachedTokens"`
}

// TaskPhase is a summary of a task's state.
type TaskPhase string

const (
	// TaskPending means that the prompt has not been sent.
	TaskPending TaskPhase = "Pending"
	// TaskRunning means that a turn, the check or the push is in progress.
	TaskRunning TaskPhase = "Running"
	// TaskWaitingForApproval means that a permission request needs a developer's vote.
	TaskWaitingForApproval TaskPhase = "WaitingForApproval"
	// TaskSucceeded means that the check passed, and that any change was pushed.
	TaskSucceeded TaskPhase = "Succeeded"
	// TaskFailed is final. The condition Ready has the cause.
	TaskFailed TaskPhase = "Failed"
)

// IsFinished reports whether p is final.
func (p TaskPhase) IsFinished() bool { return p == TaskSucceeded || p == TaskFailed }

// TaskKind is the kind of a task.
const TaskKind = "QwenTask"

// LabelTask holds the task's name, on its workspace.
const LabelTask = "qwenworkspace.dev/task"

// ConditionRetained is present, and true, while a task outlives its ttlAfterFinished because it may have unpushed work.
const ConditionRetained = "Retained"

// Reasons of an unfinished task. ReasonTurnRunning is one too, and a task
// that waits for a failed workspace has the workspace's reason.
const (
	ReasonWaitingForWorkspace = "WaitingForWorkspace"
	ReasonWaitingForApproval  = "WaitingForApproval"
	ReasonCheckRunning        = "CheckRunning"
	ReasonPushing             = "Pushing"
)

// Reasons of a finished task. A task whose workspace cannot start has the workspace's reason.
const (
	ReasonPushed    = "Pushed"
	ReasonNoChanges = "NoChanges"

	ReasonRepositoryMissing = "RepositoryMissing"
	ReasonWorkspaceDeleted  = "WorkspaceDeleted"
	ReasonTurnFailed        = "TurnFailed"
	ReasonBudgetExceeded    = "BudgetExceeded"
	ReasonCancelled         = "Cancelled"
	ReasonCheckFailed       = "CheckFailed"
	ReasonBranchConflict    = "BranchConflict"
	ReasonPushFailed        = "PushFailed"
	ReasonTimedOut          = "TimedOut"
)

const (
	// ReasonAttemptStarted is the reason of the Event for each turn of a task.
	ReasonAttemptStarted = "AttemptStarted"
	// ReasonUnpushedWork is a reason of the condition Retained.
	ReasonUnpushedWork = "UnpushedWork"
)
