package wire

import "encoding/json/jsontext"

// ProtocolVersion is the version of ACP that the daemon implements.
const ProtocolVersion = 1

// ACP methods that are not operations.
const (
	MethodInitialize        = "initialize"
	MethodSetMode           = "session/set_mode"
	MethodSetTitle          = "session/set_title"
	MethodUpdate            = "session/update"
	MethodRequestPermission = "session/request_permission"
	MethodCreateElicitation = "elicitation/create"
	MethodCancelRequest     = "$/cancel_request"

	// MethodNotify carries a Notification.
	MethodNotify = "_qwen/notify"
	// MethodSubscribe and MethodUnsubscribe take SubscribeParams, on a
	// WebSocket that requested envelopes.
	MethodSubscribe   = "_qwen/session/subscribe"
	MethodUnsubscribe = "_qwen/session/unsubscribe"
	// MethodEvent carries an EventNotification.
	MethodEvent = "_qwen/event"
)

// Kinds of session/update that the daemon acts on.
const (
	UpdateUserChunk      = "user_message_chunk"
	UpdateAgentChunk     = "agent_message_chunk"
	UpdateThoughtChunk   = "agent_thought_chunk"
	UpdateToolCall       = "tool_call"
	UpdateToolCallUpdate = "tool_call_update"
	UpdateCommands       = "available_commands_update"
	UpdateMode           = "current_mode_update"
	UpdateConfig         = "config_option_update"
	UpdateNotice         = "notice"
	UpdateSessionInfo    = "session_info_update"
)

// PermissionIDPrefix followed by a permission request's id is the JSON-RPC id
// under which every connection receives that request.
const PermissionIDPrefix = "_qwen_perm_"

// MetaSessionID is the member of session/new's _meta that chooses the session's id.
const MetaSessionID = "qwen-code/sessionId"

// InitializeParams opens an /acp connection.
type InitializeParams struct {
	ProtocolVersion    int                `json:"protocolVersion,omitzero"`
	ClientInfo         *Implementation    `json:"clientInfo,omitzero"`
	ClientCapabilities ClientCapabilities `json:"clientCapabilities"`
	Meta               struct {
		Qwen    ConnectionOptions `json:"qwen,omitzero"`
		Unknown Object            `json:",embed"`
	} `json:"_meta,omitzero"`
	Unknown Object `json:",embed"`
}

// Implementation names a client or an agent.
type Implementation struct {
	Name    string `json:"name"`
	Title   string `json:"title,omitzero"`
	Version string `json:"version"`
}

// ClientCapabilities lists the agent's requests that a client can serve.
type ClientCapabilities struct {
	FS struct {
		ReadTextFile  bool `json:"readTextFile"`
		WriteTextFile bool `json:"writeTextFile"`
	} `json:"fs"`
	Terminal bool   `json:"terminal"`
	Unknown  Object `json:",embed"`
}

// ConnectionOptions is what a client may opt in to at initialize.
type ConnectionOptions struct {
	// ClientID keeps a client's identity from one connection to the next.
	ClientID string `json:"clientId,omitzero"`
	// Cursors adds an EventMeta to each frame that renders an event, and
	// reports the events that ACP has no frame for with MethodNotify.
	Cursors bool `json:"cursors,omitzero"`
	// Envelopes makes the connection equivalent to REST: each operation has its REST
	// result, inline over HTTP, and subscribers receive events with MethodEvent.
	// Over HTTP, each GET of a session is one subscription.
	Envelopes bool `json:"envelopes,omitzero"`
	// Forward sends the fs/* and terminal/* requests of this client's turns to
	// the client, as far as its capabilities go.
	Forward bool `json:"forward,omitzero"`
}

// InitializeResult describes an agent. The daemon presents itself as one.
type InitializeResult struct {
	ProtocolVersion   int               `json:"protocolVersion"`
	AgentInfo         *Implementation   `json:"agentInfo,omitzero"`
	AuthMethods       []AuthMethod      `json:"authMethods"`
	AgentCapabilities AgentCapabilities `json:"agentCapabilities"`
	Unknown           Object            `json:",embed"`
}

// AuthMethod is a way to log an agent in.
type AuthMethod struct {
	ID      string `json:"id"`
	Unknown Object `json:",embed"`
}

// AgentCapabilities lists what an agent can do.
type AgentCapabilities struct {
	LoadSession bool `json:"loadSession"`
	// Session has a member for each optional method: list, resume, close.
	Session Object `json:"sessionCapabilities,omitzero"`
	MCP     Object `json:"mcpCapabilities,omitzero"`
	Meta    struct {
		Qwen    *DaemonInfo `json:"qwen,omitzero"`
		Unknown Object      `json:",embed"`
	} `json:"_meta,omitzero"`
	Unknown Object `json:",embed"`
}

// DaemonInfo is what the daemon adds to the agent's capabilities.
type DaemonInfo struct {
	ConnectionID string `json:"connectionId"`
	ClientID     string `json:"clientId"`
	WorkspaceCwd string `json:"workspaceCwd"`
	// Methods lists the _qwen/* methods that work.
	Methods []string `json:"methods"`
	// SessionStreamReplies lists the methods whose reply can take the session's stream.
	SessionStreamReplies []string `json:"sessionStreamReplies"`
	// HeartbeatMs is the maximum interval between writes on a stream.
	HeartbeatMs int64 `json:"heartbeatMs"`
}

// RequestMeta is a request's _meta.
type RequestMeta struct {
	Qwen struct {
		// PromptID is a prompt's idempotency key.
		PromptID string `json:"promptId,omitzero"`
		// RequestID identifies a permission request.
		RequestID string `json:"requestId,omitzero"`
		// Cursor makes session/resume replay the events after it, before its reply.
		// Such a resume is a reconnect, and leaves a closed session closed unless Reopen is set.
		Cursor *Cursor `json:"cursor,omitzero"`
		Reopen bool    `json:"reopen,omitzero"`
	} `json:"qwen,omitzero"`
	Unknown Object `json:",embed"`
}

// EventMeta is the _meta, in params, in a result or in an error's data, that
// gives a connection with cursors its position in the log.
type EventMeta struct {
	Qwen struct {
		Cursor *Cursor `json:"cursor,omitzero"`
	} `json:"qwen,omitzero"`
}

// Notification is an event that ACP has no frame for.
type Notification struct {
	Kind EventType `json:"kind"`
	// Data is the event's payload, which always holds sessionId.
	Data jsontext.Value `json:"data"`
}

// SubscribeParams starts or ends a subscription. The result is the Cursor after which it starts.
type SubscribeParams struct {
	// SubscriptionID is chosen by the client.
	SubscriptionID string `json:"subscriptionId"`
	SessionID      string `json:"sessionId,omitzero"`
	// Cursor is nil for live events only.
	Cursor   *Cursor `json:"cursor,omitzero"`
	Snapshot bool    `json:"snapshot,omitzero"`
}

// EventNotification is an event for a subscription. The last one has End set, and no event.
type EventNotification struct {
	SubscriptionID string `json:"subscriptionId,omitzero"`
	Event          *Event `json:"event,omitzero"`
	End            bool   `json:"end,omitzero"`
}
