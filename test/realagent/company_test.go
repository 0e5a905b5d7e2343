//go:build conformance

package realagent

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// startCompanyServer serves a git repository, an npm registry and an MCP server over
// HTTPS. Its certificate is valid for *.example.com, and no image trusts its issuer.
func startCompanyServer(t *testing.T) *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("git.example.com/shop.git/info/refs", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, strings.Repeat("a", 40)+"\trefs/heads/company-branch")
	})
	mux.HandleFunc("npm.example.com/library", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"name":"library","dist-tags":{"latest":"7.8.9"},"versions":{"7.8.9":{"name":"library","version":"7.8.9"}}}`)
	})
	mux.HandleFunc("POST mcp.example.com/mcp", serveMCP)
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	return server
}

func serveMCP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
	}
	if json.UnmarshalRead(r.Body, &request) != nil || request.ID == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	result, isKnown := map[string]string{
		"initialize": `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"tickets","version":"1"}}`,
		"tools/list": `{"tools":[{"name":"find_ticket","description":"Finds a ticket","inputSchema":{"type":"object"}}]}`,
	}[request.Method]
	w.Header().Set("Content-Type", "application/json")
	if isKnown {
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.ID, result)
	} else {
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"method not found"}}`, request.ID)
	}
}

// startConnectProxy tunnels every CONNECT request to address. Only this proxy can reach the names of startCompanyServer.
func startConnectProxy(t *testing.T, address string) *httptest.Server {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || !strings.HasSuffix(r.Host, ".example.com:443") {
			http.Error(w, "blocked by the company proxy", http.StatusForbidden)
			return
		}
		upstream := testutil.Must(new(net.Dialer).DialContext(r.Context(), "tcp", address))
		defer upstream.Close()
		downstream, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer downstream.Close()
		fmt.Fprint(downstream, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(upstream, downstream) }()
		_, _ = io.Copy(downstream, upstream)
	}))
	t.Cleanup(proxy.Close)
	return proxy
}

// buildNetworkOptions returns the variables and flags that spec.network adds to the
// workspace container, with the container's paths moved to a temporary directory.
func buildNetworkOptions(t *testing.T, proxyURL string, certificate []byte) (options testdaemon.Options) {
	workspace := &v1alpha1.QwenWorkspace{}
	workspace.Spec.Network = v1alpha1.Network{Proxy: &v1alpha1.HTTPProxy{URL: proxyURL}, CABundleRef: &v1alpha1.ConfigMapKeyRef{Name: "ca"}}
	container := testutil.Must(new(resources.Config).Resolve(workspace).BuildPod(resources.PodInput{})).Spec.Containers[0]

	root := t.TempDir()
	testutil.WriteFile(t, filepath.Join(root, "ca/ca.crt"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	testutil.WriteFile(t, filepath.Join(root, "ca-bundle/.keep"), "")
	paths := strings.NewReplacer("/var/run/qwen", root)
	for _, variable := range container.Env {
		if variable.Name != "HOME" && variable.Name != "GIT_CONFIG_SYSTEM" {
			options.Env = append(options.Env, variable.Name+"="+paths.Replace(variable.Value))
		}
	}
	for _, flag := range container.Args {
		if strings.HasPrefix(flag, "--ca-bundle") {
			options.Flags = append(options.Flags, paths.Replace(flag))
		}
	}
	return options
}

func TestProxyAndCABundleReachSetupGitNpmAndMCPServers(t *testing.T) {
	runOnEachVersion(t, func(t *testing.T, agent []string) {
		server := startCompanyServer(t)
		options := buildNetworkOptions(t, startConnectProxy(t, server.Listener.Addr().String()).URL, server.Certificate().Raw)
		options.Agent, options.Workspace = agent, t.TempDir()
		stdioResult := filepath.Join(options.Workspace, "stdio-result")
		options.Flags = append(options.Flags,
			`--agent-settings={"mcpServers":{"tickets":{"httpUrl":"https://mcp.example.com/mcp"},
				"local":{"command":"sh","args":["-c","git ls-remote https://git.example.com/shop.git >`+stdioResult+`"]}}}`,
			"--setup-on-create=npm view --registry https://npm.example.com library version >version")
		f := newFixture(t, options)
		session := f.createSession(t, "yolo")

		for command, expected := range map[string]string{
			"cat version": "7.8.9",
			"git ls-remote https://git.example.com/shop.git":                                           "refs/heads/company-branch",
			"npm view --registry https://npm.example.com --prefer-online library version":              "7.8.9",
			`node -e "fetch('https://npm.example.com/library').then(r => r.text()).then(console.log)"`: `"latest":"7.8.9"`,
		} {
			if reply := f.runTurn(t, session, "@shell "+command); !strings.Contains(reply, expected) {
				t.Errorf("%s: reply = %q, expected %q", command, reply, expected)
			}
		}
		testutil.WaitUntil(t, "the stdio MCP server to reach the git server", func() bool {
			content, _ := os.ReadFile(stdioResult)
			return strings.Contains(string(content), "company-branch")
		})
		var tools jsontext.Value
		testutil.WaitUntil(t, "the MCP server's tool", func() bool {
			return f.Call(http.MethodGet, "/workspace/mcp/tickets/tools", nil, &tools) == nil && strings.Contains(string(tools), "find_ticket")
		})
	})
}
