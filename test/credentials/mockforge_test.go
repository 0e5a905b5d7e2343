package credentials

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const (
	// urlToken is accepted as the user with no password, as GitHub does.
	urlToken = "ghp_sesame_0123456789"
	// lfsToken is what git-lfs-authenticate issues.
	lfsToken = "Bearer lfs-sesame-0123456789"
)

// mockForge serves git's own programs over HTTPS and SSH. Like Gitea, its LFS
// server echoes the credential. Like GitHub, it redirects to a second host for downloads.
type mockForge struct {
	forge
	t       testing.TB
	rootDir string
	// server and storage have different origins.
	server, storage *httptest.Server
	lfsObjects      sync.Map
	// usesProtocolV0 makes the SSH server reject GIT_PROTOCOL, as OpenSSH does by default.
	usesProtocolV0 atomic.Bool
}

func startMockForge(t testing.TB) *mockForge {
	f := &mockForge{t: t, rootDir: t.TempDir()}
	var certificate tls.Certificate
	certificate, f.certificate, _ = newCertificate()
	f.server, f.storage = startTLSServer(t, certificate, f.serveHTTP), startTLSServer(t, certificate, f.serveStorage)
	f.httpsPrefix = f.server.URL + "/" + forgeUser + "/"
	f.startSSH()
	return f
}

func startTLSServer(t testing.TB, certificate tls.Certificate, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func (f *mockForge) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if user, password, _ := r.BasicAuth(); password != forgePassword && user != urlToken && r.Header.Get("Authorization") != lfsToken {
		w.Header().Set("WWW-Authenticate", "Basic")
		http.Error(w, "invalid credentials "+user+" "+password, http.StatusUnauthorized)
		return
	}
	repositoryPath, endpoint, _ := strings.Cut(r.URL.Path, ".git/")
	switch {
	case path.Base(repositoryPath) == "renamed":
		http.Redirect(w, r, strings.Replace(r.RequestURI, "renamed", "nested", 1), http.StatusMovedPermanently)
	case path.Base(repositoryPath) == "moved":
		http.Redirect(w, r, f.storage.URL+strings.Replace(r.RequestURI, "moved", "nested", 1), http.StatusMovedPermanently)
	case endpoint == "info/lfs/objects/batch":
		f.serveLFSBatch(w, r)
	case strings.HasPrefix(endpoint, "info/lfs/"):
		http.NotFound(w, r)
	case strings.HasPrefix(r.URL.Path, "/objects/") && r.Method == http.MethodPut:
		f.lfsObjects.Store(r.URL.Path, testutil.Must(io.ReadAll(r.Body)))
	case strings.HasPrefix(r.URL.Path, "/objects/"):
		http.Redirect(w, r, f.storage.URL+r.URL.Path+"?signature=sesame", http.StatusFound)
	default:
		if r.URL.Query().Get("service") == "git-receive-pack" {
			_ = exec.Command("git", "init", "-q", "--bare", "-b", "main", filepath.Join(f.rootDir, repositoryPath+".git")).Run()
		}
		f.serveGit(w, r)
	}
}

func (f *mockForge) serveGit(w http.ResponseWriter, r *http.Request) {
	// CGI needs a Content-Length.
	body := testutil.Must(io.ReadAll(r.Body))
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	backend := cgi.Handler{
		Path: testutil.Must(exec.LookPath("git")), Args: []string{"-c", "receive.advertisePushOptions=true", "-c", "uploadpack.allowFilter=true", "http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + f.rootDir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=" + forgeUser}, Stderr: io.Discard,
	}
	backend.ServeHTTP(w, r)
}

// serveStorage is the second host, which is public and must receive no credential.
func (f *mockForge) serveStorage(w http.ResponseWriter, r *http.Request) {
	if authorization := r.Header.Get("Authorization"); authorization != "" {
		f.t.Errorf("the second host received the credential %q for %s", authorization, r.URL)
	}
	if content, found := f.lfsObjects.Load(r.URL.Path); found {
		_, _ = w.Write(content.([]byte))
		return
	}
	f.serveGit(w, r)
}

func (f *mockForge) serveLFSBatch(w http.ResponseWriter, r *http.Request) {
	var batch struct {
		Operation string           `json:"operation"`
		Objects   []map[string]any `json:"objects"`
	}
	testutil.RequireNoError(f.t, json.NewDecoder(r.Body).Decode(&batch))
	for _, object := range batch.Objects {
		objectPath := fmt.Sprint("/objects/", object["oid"])
		if _, found := f.lfsObjects.Load(objectPath); !found && batch.Operation == "download" {
			object["error"] = map[string]any{"code": http.StatusNotFound, "message": "no such object"}
			continue
		}
		object["actions"] = map[string]any{batch.Operation: map[string]any{
			"href": "https://" + r.Host + objectPath, "header": map[string]string{"Authorization": r.Header.Get("Authorization")},
		}}
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(batch)
}

// startSSH lists in known_hosts, hashed, only the host key that a client does not prefer.
func (f *mockForge) startSSH() {
	var userKey ssh.Signer
	f.privateKey, userKey = newSSHKey()
	_, hostKey := newSSHKey()
	config := &ssh.ServerConfig{PublicKeyCallback: func(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if conn.User() != "git" || !bytes.Equal(key.Marshal(), userKey.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return nil, nil
	}}
	config.AddHostKey(testutil.Must(ssh.NewSignerFromKey(testutil.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))))
	config.AddHostKey(hostKey)
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	f.t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go f.serveSSHConnection(conn, config)
		}
	}()
	address := listener.Addr().String()
	f.sshPrefix = "ssh://git@" + address + "/" + forgeUser + "/"
	for _, name := range []string{address, strings.Replace(address, "127.0.0.1", companyHost, 1)} {
		f.knownHosts += knownhosts.HashHostname(knownhosts.Normalize(name)) + " " + string(ssh.MarshalAuthorizedKey(hostKey.PublicKey()))
	}
}

func (f *mockForge) serveSSHConnection(conn net.Conn, config *ssh.ServerConfig) {
	defer conn.Close()
	_, channels, globalRequests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(globalRequests)
	for newChannel := range channels {
		channel, requests, _ := newChannel.Accept()
		var env []string
		for request := range requests {
			var variable struct{ Name, Value string }
			var execution struct{ CommandLine string }
			switch {
			case request.Type == "env" && !f.usesProtocolV0.Load() && ssh.Unmarshal(request.Payload, &variable) == nil:
				env = append(env, variable.Name+"="+variable.Value)
				_ = request.Reply(true, nil)
			case request.Type == "exec" && ssh.Unmarshal(request.Payload, &execution) == nil:
				_ = request.Reply(true, nil)
				f.runSSHCommand(channel, execution.CommandLine, env)
			default:
				_ = request.Reply(false, nil)
			}
		}
	}
}

func (f *mockForge) runSSHCommand(channel ssh.Channel, commandLine string, env []string) {
	defer channel.Close()
	exitCode := 0
	if words := strings.Fields(commandLine); words[0] == "git-lfs-authenticate" {
		fmt.Fprintf(channel, `{"href":%q,"header":{"Authorization":%q}}`, f.server.URL+words[1]+"/info/lfs", lfsToken)
	} else {
		command := exec.Command("sh", "-c", strings.Replace(commandLine, "'/", "'"+f.rootDir+"/", 1))
		command.Env, command.Stdout, command.Stderr = append(command.Environ(), env...), channel, channel.Stderr()
		stdin := testutil.Must(command.StdinPipe())
		go func() {
			defer stdin.Close()
			_, _ = io.Copy(stdin, channel)
		}()
		_ = command.Run()
		exitCode = command.ProcessState.ExitCode()
	}
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(exitCode)}))
}

// startCompanyProxy returns the URL of a CONNECT proxy that requires a password
// and connects companyHost to loopback. It rejects every other host.
func startCompanyProxy(t testing.TB) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		if _, password, _ := r.BasicAuth(); password != "proxy-sesame" || r.Method != http.MethodConnect || r.URL.Hostname() != companyHost {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		target := testutil.Must(net.Dial("tcp", "127.0.0.1:"+r.URL.Port()))
		defer target.Close()
		client, buffered, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(client, "HTTP/1.1 200 Connection established\r\n\r\n")
		go func() {
			defer client.Close()
			_, _ = io.Copy(client, target)
		}()
		_, _ = io.Copy(target, buffered)
	}))
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "://", "://employee:proxy-sesame@", 1)
}
