package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// QwenWorkspaceStatus is the state that the operator last observed.
type QwenWorkspaceStatus struct {
	// Phase summarizes the conditions.
	Phase Phase `json:"phase,omitempty"`
	// Conditions are Ready and UpToDate, SetupComplete if the workspace has setup commands, and while
	// they are true: Reconciling, Stalled, KeptAwake, DeletionScheduled, VolumeReused, VolumeFull, OutOfMemory and GitLFSMissing.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// URL is the public URL of an exposed workspace, otherwise the URL of its Service.
	URL string `json:"url,omitempty"`
	// Host is the public host that this workspace holds. It is empty if the workspace is not exposed.
	Host string `json:"host,omitempty"`
	// TokenSecretName is the Secret that holds the token.
	TokenSecretName string `json:"tokenSecretName,omitempty"`
	// TokenSecretKey is the token's key in that Secret.
	TokenSecretKey string `json:"tokenSecretKey,omitempty"`
	// GrantsSupported is true if QwenAccessGrants work. It is false while the pod is that of a release without them.
	GrantsSupported bool `json:"grantsSupported,omitempty"`
	// ClaimName is the PersistentVolumeClaim that this workspace holds.
	ClaimName string `json:"claimName,omitempty"`
	// ClonedTo is the UID of the claim that holds the checkout. Pods on that claim skip the clone.
	ClonedTo types.UID `json:"clonedTo,omitempty"`
	// CheckoutURL is the repository of the checkout on the claim ClonedTo, without credentials.
	CheckoutURL string `json:"checkoutURL,omitempty"`
	// VolumeRevision identifies the claim and the pod revision that were last ready together. Such a pod starts faster.
	VolumeRevision string `json:"volumeRevision,omitempty"`
	// Template holds the values of the workspace's template that clients need.
	// +optional
	Template TemplateValues `json:"template,omitzero"`
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ObservedWake is the last value of the annotation `qwenworkspace.dev/wake` that the operator processed.
	ObservedWake string `json:"observedWake,omitempty"`
	// LastActiveTime is the time of the last known activity. It is recorded when the
	// workspace starts running, wakes, stops or uses tokens, and otherwise about hourly while it is in use.
	LastActiveTime *metav1.Time `json:"lastActiveTime,omitempty"`
	// DeletionTime is when `spec.deleteAfter` deletes the workspace, once that has been announced.
	DeletionTime *metav1.Time `json:"deletionTime,omitempty"`
	// Usage counts the model's tokens. It is absent until the first model request.
	Usage *Usage `json:"usage,omitempty"`
}

// Phase is a summary of a workspace's state.
type Phase string

const (
	// PhaseStarting means that a pod is being created or is not ready yet.
	PhaseStarting Phase = "Starting"
	// PhaseRunning means that the pod is ready.
	PhaseRunning Phase = "Running"
	// PhaseSleeping means that there is no pod until a request arrives.
	PhaseSleeping Phase = "Sleeping"
	// PhaseWaking means that a pod is starting after sleep, and requests are held.
	PhaseWaking Phase = "Waking"
	// PhaseSuspended means that spec.suspended has stopped the pod.
	PhaseSuspended Phase = "Suspended"
	// PhaseFailed means that no pod can serve until the cause in the Ready condition is fixed.
	PhaseFailed Phase = "Failed"
)

// IsAvailable reports whether a request in phase p is served, immediately or after a wake.
func (p Phase) IsAvailable() bool { return p == PhaseRunning || p == PhaseSleeping || p == PhaseWaking }

// Types of conditions. Reconciling and Stalled follow kstatus: they are present only while true.
const (
	// ConditionReady is true when a request will be served: running, sleeping or waking.
	ConditionReady = "Ready"
	// ConditionUpToDate is false while the pod waits to be replaced.
	ConditionUpToDate = "UpToDate"
	// ConditionReconciling is true while the operator is converging on the spec.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is true when the workspace needs a user's intervention.
	ConditionStalled = "Stalled"
)

// Types of conditions that do not affect Ready. All but SetupComplete are present only while true.
const (
	// ConditionSetupComplete is true once the commands of spec.setup have succeeded.
	ConditionSetupComplete = "SetupComplete"
	// ConditionKeptAwake reports what prevents the workspace from sleeping.
	ConditionKeptAwake = "KeptAwake"
	// ConditionDeletionScheduled announces that spec.deleteAfter will delete the workspace.
	ConditionDeletionScheduled = "DeletionScheduled"
	// ConditionVolumeReused is true if the claim was retained from an earlier workspace of the same name.
	ConditionVolumeReused = "VolumeReused"
	// ConditionVolumeFull is true while the volume is out of bytes or inodes.
	ConditionVolumeFull = "VolumeFull"
	// ConditionOutOfMemory is true for an hour after the kernel has killed a process or a container of the pod.
	ConditionOutOfMemory = "OutOfMemory"
	// ConditionGitLFSMissing is true if the repository uses Git LFS and the agent's image lacks git-lfs.
	ConditionGitLFSMissing = "GitLFSMissing"
)

// Reasons of the conditions that do not affect Ready. KeptAwake also uses
// ReasonDaemonUnreachable, and OutOfMemory uses ReasonOutOfMemory.
const (
	ReasonSetupPending   = "SetupPending"
	ReasonSetupRunning   = "SetupRunning"
	ReasonSetupSucceeded = "SetupSucceeded"
	ReasonSetupFailed    = "SetupFailed"

	ReasonBackgroundCommands   = "BackgroundCommands"
	ReasonTurnRunning          = "TurnRunning"
	ReasonOpenRequests         = "OpenRequests"
	ReasonActivatorUnavailable = "ActivatorUnavailable"
	ReasonActivatorUnreachable = "ActivatorUnreachable"
	ReasonReplacementBlocked   = "ReplacementBlocked"

	ReasonInactive      = "Inactive"
	ReasonVolumeReused  = "VolumeReused"
	ReasonOutOfSpace    = "OutOfSpace"
	ReasonOutOfInodes   = "OutOfInodes"
	ReasonGitLFSMissing = "GitLFSMissing"
)

// Reasons of Events that have no condition.
const (
	// ReasonExpired means that spec.deleteAfter has deleted the workspace.
	ReasonExpired = "Expired"
	// ReasonRepositoryChanged means that the checkout's origin was changed to another URL.
	ReasonRepositoryChanged = "RepositoryChanged"
	// ReasonBackgroundCommandsEnded means that a planned stop terminated background commands.
	ReasonBackgroundCommandsEnded = "BackgroundCommandsEnded"
)

// Reasons of normal operation.
const (
	ReasonRunning        = "Running"
	ReasonStarting       = "Starting"
	ReasonSleeping       = "Sleeping"
	ReasonWaking         = "Waking"
	ReasonSuspended      = "Suspended"
	ReasonPodTerminating = "PodTerminating"
	ReasonUpToDate       = "UpToDate"
	// ReasonWaitingForTurn means that the pod stops when its turns have ended.
	ReasonWaitingForTurn = "WaitingForTurn"
	// ReasonWaitingForBackgroundCommands means that an operator upgrade waits, for a bounded time, for background commands to exit.
	ReasonWaitingForBackgroundCommands = "WaitingForBackgroundCommands"
	// ReasonUpgradeQueued means that other workspaces receive an operator upgrade first.
	ReasonUpgradeQueued = "UpgradeQueued"
	// ReasonStopping means that the pod is being deleted in a planned stop.
	ReasonStopping = "Stopping"
	// ReasonAwaitingCleanup means that an object of the same name is still being deleted.
	ReasonAwaitingCleanup = "AwaitingCleanup"
)

// Reasons of failures.
const (
	ReasonSecretMissing         = "SecretMissing"
	ReasonSecretKeyMissing      = "SecretKeyMissing"
	ReasonConfigMapMissing      = "ConfigMapMissing"
	ReasonConfigMapKeyMissing   = "ConfigMapKeyMissing"
	ReasonRepositoryMismatch    = "RepositoryMismatch"
	ReasonCredentialProxyFailed = "CredentialProxyFailed"
	ReasonTokenInvalid          = "TokenInvalid"
	ReasonInvalidSpec           = "InvalidSpec"
	ReasonNameConflict          = "NameConflict"
	ReasonHostConflict          = "HostConflict"
	ReasonGatewayAPIMissing     = "GatewayAPIMissing"
	ReasonRouteRejected         = "RouteRejected"
	ReasonVolumeMissing         = "VolumeMissing"
	ReasonVolumeInUse           = "VolumeInUse"
	ReasonVolumeUnbound         = "VolumeUnbound"
	ReasonVolumeTerminating     = "VolumeTerminating"
	ReasonQuotaExceeded         = "QuotaExceeded"
	ReasonForbidden             = "Forbidden"
	ReasonUnschedulable         = "Unschedulable"
	ReasonImagePullFailed       = "ImagePullFailed"
	ReasonCloneFailed           = "CloneFailed"
	ReasonAgentFailed           = "AgentFailed"
	ReasonOutOfMemory           = "OutOfMemory"
	ReasonContainerFailed       = "ContainerFailed"
	ReasonPodFailed             = "PodFailed"
	ReasonDaemonUnreachable     = "DaemonUnreachable"
	ReasonWakeTimedOut          = "WakeTimedOut"
)
