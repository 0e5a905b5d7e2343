package wire

// PortRef identifies a TCP port on the workspace's loopback interface.
type PortRef struct {
	Port int `json:"port"`
}

// PortList lists the ports that can be forwarded and have a listener, in ascending order.
type PortList struct {
	Ports []ListeningPort `json:"ports"`
}

// ListeningPort is a TCP port with a listener.
type ListeningPort struct {
	Port int `json:"port"`
	// Process is the name of the listening program, if it is known.
	Process string `json:"process,omitempty"`
}
