package v1alpha1

// Labels. A workspace's Pod, Service, claim, NetworkPolicy and route all have
// the workspace's name.
const (
	// LabelWorkspace holds the workspace's name, on every object created for the workspace.
	LabelWorkspace = "qwenworkspace.dev/workspace"
	// LabelServing is "true" on a pod that the Service selects. It becomes
	// "false" while traffic goes through the activator before a planned stop.
	LabelServing = "qwenworkspace.dev/serving"
	// LabelActivator marks the EndpointSlices that list the activator's addresses.
	LabelActivator = "qwenworkspace.dev/activator"
)

// AnnotationWake wakes the annotated workspace each time its value changes. Any value
// is valid; the convention is the current time. The workspace is awake once
// status.observedWake has that value and status.phase is Running.
const AnnotationWake = "qwenworkspace.dev/wake"

// Annotations that the operator sets on the objects that it creates.
const (
	// AnnotationTokenHash holds the SHA-256 of the token. The daemon reads it
	// from the pod, the activator from the Service.
	AnnotationTokenHash = "qwenworkspace.dev/token-hash"
	// AnnotationBudget holds budget.tokensPerDay on the pod, from which the credential proxy reads it.
	AnnotationBudget = "qwenworkspace.dev/budget-tokens-per-day"
	// AnnotationHost holds the workspace's public host, on the Service.
	AnnotationHost = "qwenworkspace.dev/host"
	// AnnotationStopRequest instructs the pod's daemon to reject new turns as soon as
	// no turn is running. The value starts with the stop's purpose.
	AnnotationStopRequest = "qwenworkspace.dev/stop-request"
	// AnnotationResync changes only to make the kubelet refresh the pod's downward API files.
	AnnotationResync = "qwenworkspace.dev/nudge"
	// AnnotationRevision is a digest of all inputs of the pod.
	AnnotationRevision = "qwenworkspace.dev/revision"
	// AnnotationSpecRevision is a digest of the inputs that come from the
	// workspace and its Secrets, excluding the operator's defaults.
	AnnotationSpecRevision = "qwenworkspace.dev/spec-revision"
	// AnnotationGitURL holds the pod's git.url without credentials. A ready pod has verified that its checkout matches.
	AnnotationGitURL = "qwenworkspace.dev/git-url"
	// AnnotationCreatedFor holds the UID of the workspace for which a claim was created.
	AnnotationCreatedFor = "qwenworkspace.dev/created-for"
	// AnnotationOOMKilledAt holds the time, in RFC 3339, at which the kernel last killed the pod's workspace container.
	AnnotationOOMKilledAt = "qwenworkspace.dev/oom-killed-at"
	// AnnotationIsolates holds the workspace's name, on its NetworkPolicy, which has no owner.
	AnnotationIsolates = "qwenworkspace.dev/isolates"
	// AnnotationManagedKeys lists the operator's annotations on an object, so
	// that the operator can remove them without affecting other annotations.
	AnnotationManagedKeys = "qwenworkspace.dev/managed-annotations"
)

// Purposes of a planned stop.
const (
	StopForUpdate  = "update"
	StopForSleep   = "sleep"
	StopForSuspend = "suspend"
)

// The workspace's pod.
const (
	// ContainerName is the container of the daemon and the agent.
	ContainerName = "workspace"
	// APIPort serves the daemon's API, on the pod and on the Service.
	APIPort = 4170
	// APIPortName is the name of APIPort.
	APIPortName = "http"
	// AdminPort serves probes, metrics and activity, without a token.
	AdminPort = 4171
	// AdminPortName is the name of AdminPort.
	AdminPortName = "admin"
)

// Default keys of references that omit the key.
const (
	DefaultTokenKey    = "token"
	DefaultAPIKeyKey   = "apiKey"
	DefaultCABundleKey = "ca.crt"
)

// MinTokenLength is the minimum length of a workspace token.
const MinTokenLength = 32
