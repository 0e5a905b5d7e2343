package wire

// Headers of the REST API and of /acp.
const (
	HeaderClientID       = "X-Qwen-Client-Id"
	HeaderEventEpoch     = "X-Qwen-Event-Epoch"
	HeaderStreamID       = "X-Qwen-Sse-Stream-Id"
	HeaderLastEventID    = "Last-Event-Id"
	HeaderIdempotencyKey = "Idempotency-Key"
	HeaderConnectionID   = "Acp-Connection-Id"
	HeaderSessionID      = "Acp-Session-Id"

	// HeaderDaemon is on every response of the daemon, so that a client can
	// distinguish its 404 or 503 from that of a proxy with no backend.
	HeaderDaemon = "X-Qwen-Daemon"

	// HeaderPresence states how a request affects the workspace's sleep.
	// Without it, a request wakes the workspace and keeps it awake while open.
	HeaderPresence = "X-Qwen-Presence"

	// HeaderAwaitToken, with any value, marks a token as new. The daemon
	// waits a few seconds for it to become valid before it denies the request.
	HeaderAwaitToken = "X-Qwen-Await-Token"
)

// Values of HeaderPresence.
const (
	// PresenceOnDemand wakes the workspace, but the stream that it opens does
	// not keep it awake: the client reconnects when it has a request to send.
	PresenceOnDemand = "on-demand"
	// PresencePassive neither wakes the workspace nor keeps it awake.
	PresencePassive = "passive"
)

// WebSocket subprotocols. A browser cannot set Authorization, so it offers
// SubprotocolBearer followed by the token in unpadded base64url.
const (
	Subprotocol       = "qwen-ws"
	SubprotocolBearer = "qwen-bearer."
)

// Routes that are not operations.
const (
	PathACP     = "/acp"
	PathEvents  = "/session/{sessionId}/events"
	PathOpenAPI = "/openapi.json"
)

// MaxBodyBytes bounds a request's body and a client's WebSocket message.
const MaxBodyBytes = 32 << 20

// SmallBodyBytes is the size up to which a message is never rejected for lack of memory.
const SmallBodyBytes = 128 << 10

// MaxFrameBytes bounds one message of the agent, and so one event.
const MaxFrameBytes = 64 << 20
