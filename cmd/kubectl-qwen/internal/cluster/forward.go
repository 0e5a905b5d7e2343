package cluster

import (
	"context"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// dialDaemon connects to the daemon in pod through the API server. Each connection
// has its own tunnel and no local port, so no tunnel becomes stale and other
// users of this machine cannot connect.
func (c *Client) dialDaemon(ctx context.Context, pod string) (net.Conn, error) {
	type dialResult struct {
		conn net.Conn
		err  error
	}
	// The dialers of client-go take no context.
	results := make(chan dialResult)
	go func() {
		conn, err := c.forwardAPIPort(pod)
		select {
		case results <- dialResult{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}()
	select {
	case result := <-results:
		return result.conn, c.explainError(result.err, "get and create", "pods/portforward", pod)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Client) forwardAPIPort(pod string) (net.Conn, error) {
	tunnel, err := c.openTunnel(pod)
	if err != nil {
		return nil, err
	}
	openStream := func(streamType string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, streamType)
		headers.Set(corev1.PortHeader, strconv.Itoa(v1alpha1.APIPort))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		stream, err := tunnel.CreateStream(headers)
		if err != nil {
			tunnel.Close()
		}
		return stream, err
	}
	errorStream, err := openStream(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	errorStream.Close() // Closes only the write direction.
	dataStream, err := openStream(corev1.StreamTypeData)
	if err != nil {
		return nil, err
	}

	// The pipe adds the deadlines of a net.Conn to the stream.
	callerEnd, tunnelEnd := net.Pipe()
	copyAndClose := func(dst io.Writer, src io.Reader) {
		_, _ = io.Copy(dst, src) // The caller observes any error as a closed connection.
		tunnelEnd.Close()
		tunnel.Close()
	}
	go copyAndClose(tunnelEnd, dataStream)
	go copyAndClose(dataStream, tunnelEnd)
	go func() {
		if byteCount, _ := io.Copy(io.Discard, errorStream); byteCount > 0 {
			tunnel.Close()
		}
	}()
	return callerEnd, nil
}

func (c *Client) openTunnel(pod string) (httpstream.Connection, error) {
	forwardURL := c.newPodRequest(pod, "portforward").URL()
	webSocketDialer, err := portforward.NewSPDYOverWebsocketDialerForStreaming(forwardURL, c.config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return nil, err
	}
	spdyDialer := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, forwardURL)
	tunnel, _, err := webSocketDialer.Dial(portforward.PortForwardProtocolV1Name)
	if !isWebSocketRejected(err) {
		return tunnel, err
	}
	if tunnel, _, spdyErr := spdyDialer.Dial(portforward.PortForwardProtocolV1Name); spdyErr == nil {
		return tunnel, nil
	}
	return nil, err // Only the WebSocket's error has the API server's status.
}
