package wire

// The ports of the workspace's loopback interface.
var (
	ListPorts = defineOperation[None, PortList](Operation{
		Name: "listPorts", Summary: "List the listening ports that can be forwarded",
		Method: "_qwen/workspace/ports/list", Route: "GET /workspace/ports",
		Role: RoleDeveloper, Idempotency: Idempotent,
	})
	ForwardPort = defineOperation[PortRef, PortRef](Operation{
		Name: "forwardPort", Summary: "Check that a port can be forwarded; as a WebSocket request, the route tunnels one TCP connection to it",
		Method: "_qwen/workspace/ports/forward", Route: "GET /workspace/ports/{port}", Features: []string{"workspace_ports"},
		Role: RoleDeveloper, Idempotency: Idempotent, Audit: []string{"port"}, AuditAtStart: true,
	})
)
