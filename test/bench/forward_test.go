//go:build bench && linux

package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// The first byte of a connection to the test server selects its behaviour.
const (
	requestEcho     = 'e'
	requestDownload = 'd'
	requestUpload   = 'u'
)

func getTransferBytes() int { return scaleForShortRun(400) << 20 }

// TestForwardAgainstDirectTCP compares `kubectl qwen forward` with a direct connection to the same server.
// A forwarded byte crosses three TCP connections and two more processes, so the floor of each ratio is about 3.
func TestForwardAgainstDirectTCP(t *testing.T) {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go serveTransfers(listener)
	direct, forwarded := listener.Addr().String(), startForward(t, listener.Addr().(*net.TCPAddr).Port)

	roundTripCount, connectionCount := scaleForShortRun(5000), scaleForShortRun(300)
	fmt.Println("| Measure | Direct | Forwarded | Ratio |\n|---|---|---|---|")
	for _, row := range []struct {
		name    string
		measure func(address string) float64
	}{
		{"Round trip of one byte, µs", func(address string) float64 {
			conn := dialTransfer(address, requestEcho)
			defer conn.Close()
			echoByte(conn)
			return measureWallTime(roundTripCount, repeatWork(roundTripCount, func() { echoByte(conn) }))
		}},
		{"Connection and first round trip, µs", func(address string) float64 {
			return measureWallTime(connectionCount, repeatWork(connectionCount, func() {
				conn := dialTransfer(address, requestEcho)
				defer conn.Close()
				echoByte(conn)
			}))
		}},
		{"Download, µs per MiB", func(address string) float64 {
			conn := dialTransfer(address, requestDownload)
			defer conn.Close()
			return measureWallTime(getTransferBytes()>>20, func() { testutil.ExpectEqual(t, "bytes", discardInput(conn), getTransferBytes()) })
		}},
		{"Upload, µs per MiB", func(address string) float64 {
			conn := dialTransfer(address, requestUpload)
			defer conn.Close()
			return measureWallTime(getTransferBytes()>>20, func() {
				sendTransfer(conn)
				testutil.ExpectEqual(t, "bytes", string(testutil.Must(io.ReadAll(conn))), strconv.Itoa(getTransferBytes()))
			})
		}},
	} {
		directTime := measureMedian(func() float64 { return row.measure(direct) })
		forwardedTime := measureMedian(func() float64 { return row.measure(forwarded) })
		fmt.Printf("| %s | %s | %s | %s |\n", row.name, formatNumber(directTime), formatNumber(forwardedTime), formatNumber(forwardedTime/directTime))
	}
}

// startForward starts a daemon and the plugin, and returns the local address of port.
func startForward(t *testing.T, port int) string {
	daemon := testdaemon.Start(t, testdaemon.Options{})
	plugin := exec.CommandContext(t.Context(), testdaemon.BuildPlugin(t), "forward", "--url", daemon.URL, ":"+strconv.Itoa(port))
	plugin.Env, plugin.Stderr = append(os.Environ(), "QWEN_SERVER_TOKEN="+testdaemon.Token), os.Stderr
	output := testutil.Must(plugin.StdoutPipe())
	testutil.RequireNoError(t, plugin.Start())
	t.Cleanup(func() { _ = plugin.Wait() })
	return strings.Fields(testutil.Must(bufio.NewReader(output).ReadString('\n')))[2] // Forwarding from ADDRESS -> PORT
}

func serveTransfers(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			request := make([]byte, 1)
			switch _, _ = conn.Read(request); request[0] {
			case requestEcho:
				for testutil.GetError(conn.Read(request)) == nil {
					_, _ = conn.Write(request)
				}
			case requestDownload:
				sendTransfer(conn.(*net.TCPConn))
			case requestUpload:
				fmt.Fprint(conn, discardInput(conn))
			}
		}()
	}
}

func dialTransfer(address string, request byte) *net.TCPConn {
	conn := testutil.Must(net.Dial("tcp", address))
	testutil.Must(conn.Write([]byte{request}))
	return conn.(*net.TCPConn)
}

func echoByte(conn net.Conn) {
	buffer := []byte{0}
	testutil.Must(conn.Write(buffer))
	testutil.Must(conn.Read(buffer))
}

func sendTransfer(conn *net.TCPConn) {
	chunk := make([]byte, 1<<20)
	for range getTransferBytes() >> 20 {
		testutil.Must(conn.Write(chunk))
	}
	panicOnError(conn.CloseWrite())
}

func discardInput(conn net.Conn) (byteCount int) {
	for buffer := make([]byte, 1<<20); ; {
		length, err := conn.Read(buffer)
		if byteCount += length; err != nil {
			return byteCount
		}
	}
}
