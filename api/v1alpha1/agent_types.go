package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Agent configures the coding agent and its container.
type Agent struct {
	// Image contains the agent and its tools. An init container provides the daemon.
	// Default: the Qwen Code image that the operator was released with.
	// +kubebuilder:validation:Pattern=`^\S+$`
	Image string `json:"image,omitempty"`
	// Command starts any ACP agent on stdio. Default: Qwen Code.
	// +listType=atomic
	Command []string `json:"command,omitempty"`
	// ApprovalMode is the mode that sessions start in. The mode `default` requests permission for edits and commands.
	// +kubebuilder:validation:Enum=plan;default;auto-edit;auto;yolo
	ApprovalMode string `json:"approvalMode,omitempty"`
	// TrustRepository lets the repository's own settings, hooks and `.env` take effect. Default: false.
	TrustRepository *bool `json:"trustRepository,omitempty"`
	// AllowClientMCP lets clients specify MCP servers for the agent to run. Default: false.
	AllowClientMCP *bool `json:"allowClientMCP,omitempty"`
	// Settings are added to Qwen Code's system settings.
	// +kubebuilder:pruning:PreserveUnknownFields
	Settings *runtime.RawExtension `json:"settings,omitempty"`
	// Env adds variables to the agent's environment. The agent can read any Secret referenced here.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:XValidation:rule="self.all(e, !e.name.startsWith('QWEND_') && e.name != 'QWEN_SERVER_TOKEN')",message="QWEN_SERVER_TOKEN and names that start with QWEND_ belong to the daemon: use spec.auth or spec.model"
	Env []corev1.EnvVar `json:"env,omitempty"`
	// EnvFrom adds whole Secrets and ConfigMaps to the agent's environment.
	// +listType=atomic
	EnvFrom []corev1.EnvFromSource `json:"envFrom,omitempty"`
	// Resources replaces the default as a whole. Default: requests of 100m CPU and 768Mi, and a memory limit of 4Gi.
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
}

// ModelProtocol is the wire protocol of a model API.
//
// +kubebuilder:validation:Enum=OpenAI;Anthropic;Gemini
type ModelProtocol string

const (
	// ProtocolOpenAI is the OpenAI Chat Completions API, which most providers implement.
	ProtocolOpenAI ModelProtocol = "OpenAI"
	// ProtocolAnthropic is the Anthropic Messages API.
	ProtocolAnthropic ModelProtocol = "Anthropic"
	// ProtocolGemini is the Google Gemini API.
	ProtocolGemini ModelProtocol = "Gemini"
)

// Model is a model API. The empty value means that the workspace has no managed model.
//
// +kubebuilder:validation:XValidation:rule="(has(self.name) && has(self.baseURL)) || !(has(self.name) || has(self.baseURL) || has(self.apiKeySecretRef) || has(self.protocol) || has(self.contextWindow))",message="name and baseURL are both required, unless the model is empty to decline the default model"
type Model struct {
	// Name is the model ID, such as `qwen3-coder-plus`.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name,omitempty"`
	// BaseURL is the API's base URL. It usually ends in `/v1` for OpenAI, and has no path for the other protocols.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^/@?#[:space:]]+(/[^[:space:]]*)?$') && isURL(self)",message="must be an http or https URL with no credentials in it"
	BaseURL string `json:"baseURL,omitempty"`
	// APIKeySecretRef selects the API key, which only the `credential-proxy` container receives.
	APIKeySecretRef *SecretKeyRef `json:"apiKeySecretRef,omitempty"`
	// Protocol defaults to OpenAI.
	Protocol ModelProtocol `json:"protocol,omitempty"`
	// ContextWindow is the model's context size in tokens. The agent compresses
	// a conversation before it reaches this size. Default: the agent's value for Name.
	// +kubebuilder:validation:Minimum=1024
	ContextWindow int32 `json:"contextWindow,omitempty"`
}

// Sessions sets the daemon's limits, timeouts and permission policy.
type Sessions struct {
	// Grace is how long an editor's turn continues with no client attached. 0 means no limit. Default: 30m.
	Grace *Duration `json:"grace,omitempty"`
	// Max is the maximum number of active sessions. Default: 32.
	// +kubebuilder:validation:Minimum=1
	Max int32 `json:"max,omitempty"`
	// PermissionPolicy selects the clients whose votes decide a permission request. Default: first-responder.
	// Under local-only no client can vote, not even through a port-forward, so each request is cancelled immediately.
	// +kubebuilder:validation:Enum=first-responder;designated;consensus;local-only
	PermissionPolicy string `json:"permissionPolicy,omitempty"`
	// PermissionTimeout is how long a permission request waits for a vote. 0 means no limit. Default: 30m.
	PermissionTimeout *Duration `json:"permissionTimeout,omitempty"`
	// TurnIdleTimeout fails a turn that has had no output, no running tool and no
	// pending request for this long. 0 means no limit. Default: 30m.
	TurnIdleTimeout *Duration `json:"turnIdleTimeout,omitempty"`
}

// Auth selects the Secret that holds the workspace token.
type Auth struct {
	// TokenSecretRef holds a token of at least 32 characters.
	// Default: a generated Secret NAME-token.
	TokenSecretRef *SecretKeyRef `json:"tokenSecretRef,omitempty"`
}
