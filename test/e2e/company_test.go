//go:build e2e

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// The addresses of the servers in company/servers.yaml.
const (
	companyNamespace = "company"
	gitHost          = "git.company.svc"
	gitUser          = "team"
	httpsBaseURL     = "https://" + gitHost + ":8443/" + gitUser
	sshBaseURL       = "ssh://git@" + gitHost + ":2222/" + gitUser
	companyProxyURL  = "http://proxy.company.svc:3128"
	proxiedGitHost   = "git.corp.test"
	proxiedModelURL  = "http://model.corp.test:8080/v1"
)

// gitCredentials are what a client needs to reach the suite's Gitea.
type gitCredentials struct{ CACertificate, Password, PrivateKey, KnownHosts string }

var company gitCredentials

// startCompanyServers starts Gitea with the repositories of company/seed.sh,
// and returns the credentials of their owner.
func startCompanyServers() gitCredentials {
	GinkgoHelper()
	runKubectl("delete", "namespace", companyNamespace, "--ignore-not-found") // A kept cluster has the last run's.
	runKubectl("create", "namespace", companyNamespace)
	waitForServiceAccount(companyNamespace)

	certificate, key, err := cert.GenerateSelfSignedCertKey(gitHost, nil, []string{proxiedGitHost, "localhost"})
	Expect(err).NotTo(HaveOccurred())
	hostKey, hostPublicKey := generateSSHKey()
	userKey, userPublicKey := generateSSHKey()
	credentials := gitCredentials{
		CACertificate: string(certificate), Password: rand.Text(), PrivateKey: userKey,
		KnownHosts: "[" + gitHost + "]:2222,[" + proxiedGitHost + "]:2222 " + hostPublicKey,
	}
	createSecret(companyNamespace, "credentials", map[string]string{"tls.crt": string(certificate), "tls.key": string(key), "host-key": hostKey})
	runKubectl("-n", companyNamespace, "apply", "-f", "company/servers.yaml")
	runKubectl("-n", companyNamespace, "wait", "--for=condition=Ready", "pod/servers", "--timeout", waitTimeout.String())
	runKubectl("-n", companyNamespace, "exec", "servers", "-c", "gitea", "--", "gitea", "admin", "user", "create", "--config", "/data/app.ini",
		"--username", gitUser, "--password", credentials.Password, "--email", "team@example.com", "--must-change-password=false")

	credentials.runClient(GinkgoT().TempDir(), "curl", "-sS", "--fail-with-body", "--retry", "60", "--retry-connrefused", "--retry-delay", "1",
		"--user", gitUser+":"+credentials.Password, "https://"+gitHost+":8443/api/v1/user/keys",
		"--json", string(must(json.Marshal(object{"title": "e2e", "key": userPublicKey}))))
	credentials.runClient(GinkgoT().TempDir(), must(filepath.Abs("company/seed.sh")), httpsBaseURL)
	return credentials
}

// runClient runs a command in dir as a developer whose git and curl trust Gitea, and whose git has the password.
func (c gitCredentials) runClient(dir, program string, args ...string) string {
	GinkgoHelper()
	home := GinkgoT().TempDir()
	for name, content := range map[string]string{
		"ca.crt":           c.CACertificate,
		".git-credentials": "https://" + gitUser + ":" + c.Password + "@" + gitHost + ":8443\n",
		".gitconfig":       "[user]\nname = Tester\nemail = tester@example.com\n[credential]\nhelper = store\n",
	} {
		Expect(os.WriteFile(filepath.Join(home, name), []byte(content), 0o600)).To(Succeed())
	}
	cmd := exec.Command("sh", append([]string{"-c", `git lfs install --skip-repo >/dev/null && exec "$0" "$@"`, program}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "HOME="+home, "GIT_SSL_CAINFO="+home+"/ca.crt", "CURL_CA_BUNDLE="+home+"/ca.crt")
	return runCommand(cmd)
}

// cloneRepository returns a new local checkout of one of the suite's repositories.
func (c gitCredentials) cloneRepository(name string) (dir string) {
	GinkgoHelper()
	dir = GinkgoT().TempDir()
	c.runClient(dir, "git", "clone", "-q", "--recurse-submodules", httpsBaseURL+"/"+name+".git", ".")
	return dir
}

// createSecrets creates the Secrets "https", "password" and "ssh", and the ConfigMap "corporate-ca".
// "password" is "https" without the certificate, for specs of network.caBundleRef.
func (c gitCredentials) createSecrets(namespace string) {
	GinkgoHelper()
	createSecret(namespace, "https", map[string]string{"username": gitUser, "password": c.Password + "\n", "ca.crt": c.CACertificate})
	createSecret(namespace, "password", map[string]string{"username": gitUser, "password": c.Password})
	createSecret(namespace, "ssh", map[string]string{"ssh-privatekey": c.PrivateKey, "known_hosts": c.KnownHosts})
	bundle := &corev1.ConfigMap{Data: map[string]string{"ca.crt": c.CACertificate}}
	bundle.Namespace, bundle.Name = namespace, "corporate-ca"
	Expect(kube.Create(ctx, bundle)).To(Succeed())
}

func generateSSHKey() (private, public string) {
	GinkgoHelper()
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	Expect(err).NotTo(HaveOccurred())
	return string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(privateKey, "")))), string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(publicKey))))
}

func withRepository(git v1alpha1.Git, secretName string) option {
	git.SecretRef = &v1alpha1.SecretRef{Name: secretName}
	return func(spec *v1alpha1.QwenWorkspaceSpec) { spec.Git = &git }
}
