package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
)

// opProxyConnect is the net.OpError operation with which net/http reports an unreachable proxy.
const opProxyConnect = "proxyconnect"

// Dial opens a TCP connection to address. If transport uses a proxy for HTTPS
// requests to that address, the connection is a CONNECT tunnel through the proxy.
func Dial(ctx context.Context, transport *http.Transport, address string) (net.Conn, error) {
	proxyURL, err := transport.Proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: address}})
	if err != nil {
		return nil, err
	}
	if proxyURL == nil {
		return transport.DialContext(ctx, "tcp", address)
	}
	conn, err := dialTunnel(ctx, transport, proxyURL, address)
	if err != nil {
		return nil, &net.OpError{Op: opProxyConnect, Net: "tcp", Err: err}
	}
	return conn, nil
}

func dialTunnel(ctx context.Context, transport *http.Transport, proxyURL *url.URL, address string) (net.Conn, error) {
	conn, err := transport.DialContext(ctx, "tcp", net.JoinHostPort(proxyURL.Hostname(), cmp.Or(proxyURL.Port(), proxyURL.Scheme)))
	if err != nil {
		return nil, err
	}
	if proxyURL.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: proxyURL.Hostname()})
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user := proxyURL.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	tunnel := &bufferedConn{Conn: conn, reader: bufio.NewReader(conn)}
	var response *http.Response
	if err = request.Write(conn); err == nil {
		response, err = http.ReadResponse(tunnel.reader, request)
	}
	if err == nil {
		err = checkConnectResponse(proxyURL, response)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return tunnel, nil
}

// bufferedConn keeps the bytes that arrived together with the proxy's response,
// such as the version line that an SSH server sends first.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
