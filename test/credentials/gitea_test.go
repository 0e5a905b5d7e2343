//go:build conformance

package credentials

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const giteaConfig = `RUN_USER = %[1]s
WORK_PATH = %[2]s
[server]
PROTOCOL = https
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[3]d
ROOT_URL = https://127.0.0.1:%[3]d/
CERT_FILE = %[2]s/tls.crt
KEY_FILE = %[2]s/tls.key
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = %[4]d
SSH_SERVER_HOST_KEYS = %[2]s/host-key
LFS_START_SERVER = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[repository]
ENABLE_PUSH_CREATE_USER = true
DEFAULT_PUSH_CREATE_PRIVATE = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

func TestAgentFetchesAndPushesWithGitea(t *testing.T) {
	t.Parallel()
	f := startGitea(t)
	f.createRepositories(t)
	runScenarioOnEachProtocol(t, f)
}

func findFreePort() int {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// selectGiteaAccount returns the user that runs Gitea, which cannot run as root.
func selectGiteaAccount() (name string, attributes *syscall.SysProcAttr) {
	if os.Geteuid() != 0 {
		return testutil.Must(user.Current()).Username, nil
	}
	nobody := testutil.Must(user.Lookup("nobody"))
	credential := &syscall.Credential{Uid: uint32(testutil.Must(strconv.Atoi(nobody.Uid))), Gid: uint32(testutil.Must(strconv.Atoi(nobody.Gid)))}
	return nobody.Username, &syscall.SysProcAttr{Credential: credential}
}

func startGitea(t *testing.T) *forge {
	// Another user cannot enter the parent of t.TempDir().
	dir, httpsPort, sshPort := testutil.Must(os.MkdirTemp("", "gitea-")), findFreePort(), findFreePort()
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	account, attributes := selectGiteaAccount()
	_, certificate, tlsKey := newCertificate()
	hostKeyPEM, hostKey := newSSHKey()
	userKeyPEM, userKey := newSSHKey()
	config := fmt.Sprintf(giteaConfig, account, dir, httpsPort, sshPort)
	for name, content := range map[string]string{"app.ini": config, "tls.crt": certificate, "tls.key": tlsKey, "host-key": hostKeyPEM} {
		testutil.WriteFile(t, filepath.Join(dir, name), content)
	}
	runScript(t, dir, "chown -R "+account+" .")
	var log bytes.Buffer
	newGiteaCommand := func(args ...string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), "gitea", append([]string{"-c", filepath.Join(dir, "app.ini")}, args...)...)
		command.Dir, command.SysProcAttr, command.Stdout, command.Stderr = dir, attributes, &log, &log
		command.Env = []string{"HOME=" + dir, "USER=" + account, "PATH=" + os.Getenv("PATH")}
		return command
	}
	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--username", forgeUser, "--password", forgePassword, "--email", "team@example.com", "--must-change-password=false"},
	} {
		if err := newGiteaCommand(args...).Run(); err != nil {
			t.Fatalf("gitea %s: %v\n%s", args[0], err, &log)
		}
	}
	gitea := newGiteaCommand("web")
	testutil.RequireNoError(t, gitea.Start())
	t.Cleanup(func() {
		if _ = gitea.Wait(); t.Failed() {
			t.Logf("Gitea's log:\n%s", &log)
		}
	})

	baseURL, sshAddress := fmt.Sprint("https://127.0.0.1:", httpsPort), fmt.Sprint("127.0.0.1:", sshPort)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certificate))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	testutil.WaitUntil(t, "Gitea has accepted the SSH key", func() bool {
		body := fmt.Sprintf(`{"title":"agent","key":%q}`, ssh.MarshalAuthorizedKey(userKey.PublicKey()))
		request := testutil.Must(http.NewRequest(http.MethodPost, baseURL+"/api/v1/user/keys", strings.NewReader(body)))
		request.Header.Set("Content-Type", "application/json")
		request.SetBasicAuth(forgeUser, forgePassword)
		response, err := client.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusCreated
	})
	return &forge{
		httpsPrefix: baseURL + "/" + forgeUser + "/", sshPrefix: "ssh://git@" + sshAddress + "/" + forgeUser + "/",
		certificate: certificate, privateKey: userKeyPEM, knownHosts: knownhosts.Line([]string{sshAddress}, hostKey.PublicKey()),
	}
}
