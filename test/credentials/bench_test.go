package credentials

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
)

// BenchmarkProxyStart measures from the start of the process until it listens, which bounds what it adds to a wake.
func BenchmarkProxyStart(b *testing.B) {
	p := newPod(b, map[string]string{"token": forgePassword})
	for b.Loop() {
		proxy := p.startGitProxy("https://127.0.0.1:1/shop.git", "--model-base-url=https://127.0.0.1:1/v1")
		b.StopTimer()
		proxy.killProcess()
		b.StartTimer()
	}
}

// BenchmarkChunkLatency measures from the model's write of a chunk until the agent has read it.
func BenchmarkChunkLatency(b *testing.B) {
	const chunk = `data: {"choices":[{"index":0,"delta":{"content":"some words "}}]}` + "\n\n"
	for _, route := range []string{"direct", "proxied"} {
		b.Run(route, func(b *testing.B) {
			nextChunk := make(chan struct{})
			model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				for isOpen := true; isOpen; _, isOpen = <-nextChunk {
					_, _ = io.WriteString(w, chunk)
					_ = http.NewResponseController(w).Flush()
				}
			}))
			defer model.Close()
			defer close(nextChunk)
			p, baseURL := newPod(b, nil), model.URL
			if p.env = []string{"QWEND_MODEL_API_KEY=" + modelKey}; route == "proxied" {
				baseURL = "http://127.0.0.1:" + p.startProxy("--model-base-url", model.URL).port
			}
			request := testutil.Must(http.NewRequest(http.MethodPost, baseURL+chatPath, nil))
			request.Header.Set("Authorization", "Bearer "+testutil.Must(credentialproxy.ReadPlaceholder(p.sharedDir)))
			response := testutil.Must(http.DefaultClient.Do(request))
			defer response.Body.Close()
			buffer := make([]byte, len(chunk))
			testutil.Must(io.ReadFull(response.Body, buffer))
			for b.Loop() {
				nextChunk <- struct{}{}
				testutil.Must(io.ReadFull(response.Body, buffer))
			}
		})
	}
}

// BenchmarkProxyMemory reports the proxy's resident memory when idle, and after
// model requests over TLS and fetches over SSH with LFS.
func BenchmarkProxyMemory(b *testing.B) {
	f := startMockForge(b)
	f.createRepositories(b)
	certificate, certificatePEM, _ := newCertificate()
	model := startTLSServer(b, certificate, (&demomodel.Model{DiscardRequests: true}).ServeHTTP)
	url, p := f.sshPrefix+"shop.git", newPod(b, f.buildSSHSecret())
	p.runClone(url)
	caBundle := filepath.Join(b.TempDir(), "ca.crt")
	testutil.WriteFile(b, caBundle, certificatePEM)
	p.env = []string{"QWEND_MODEL_API_KEY=" + modelKey, "SSL_CERT_FILE=" + caBundle}
	proxy := p.startGitProxy(url, "--model-base-url", model.URL)
	readStatus := func() procfs.ProcStatus {
		return testutil.Must(testutil.Must(procfs.NewProc(proxy.Process.Pid)).NewStatus())
	}
	idle := readStatus()
	for b.Loop() {
		for range 20 {
			p.sendModelRequest(proxy, chatPath, buildChatBody(fmt.Sprint(strings.Repeat("context ", 50_000), "@stream 1000")))
		}
		p.runAsAgent(`rm -rf "$HOME/copy"; git clone -q ` + url + ` "$HOME/copy"`)
	}
	const mebibyte = 1 << 20
	loaded := readStatus()
	b.ReportMetric(float64(idle.VmRSS)/mebibyte, "idle-MiB")
	b.ReportMetric(float64(loaded.VmRSS)/mebibyte, "loaded-MiB")
	b.ReportMetric(float64(loaded.RssAnon)/mebibyte, "anonymous-MiB")
}
