package credentials

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// Every secret of these tests contains "sesame".
const (
	forgeUser     = "team"
	forgePassword = "open-$(sesame)'-0123456789"
	// companyHost resolves only in the company proxy of these tests.
	companyHost = "git.corp.test"
)

// forge is a git server with private repositories of forgeUser, which a push creates.
type forge struct {
	// httpsPrefix and sshPrefix are followed by the name of a repository.
	httpsPrefix, sshPrefix string
	certificate            string
	privateKey, knownHosts string
}

func (f *forge) buildHTTPSSecret() map[string]string {
	return map[string]string{"username": forgeUser, "password": forgePassword + "\n", "ca.crt": f.certificate}
}

func (f *forge) buildSSHSecret() map[string]string {
	return map[string]string{"identity": f.privateKey, "known_hosts": f.knownHosts, "ca.crt": f.certificate}
}

// runAsDeveloper runs script in a new directory, with direct access to the forge at $FORGE.
func (f *forge) runAsDeveloper(t testing.TB, script string) string {
	t.Helper()
	home := t.TempDir()
	testutil.WriteFile(t, filepath.Join(home, "ca.crt"), f.certificate)
	return runScript(t, t.TempDir(), `git config --global user.name Developer; git config --global user.email developer@example.com
		git config --global init.defaultBranch main; git config --global advice.detachedHead false
		git config --global credential.helper '!f() { echo username=`+forgeUser+`; echo "password=$PASSWORD"; }; f'
		git lfs install >/dev/null
		`+script, "HOME="+home, "GIT_CONFIG_NOSYSTEM=1", "GIT_SSL_CAINFO="+filepath.Join(home, "ca.crt"), "PASSWORD="+forgePassword, "FORGE="+f.httpsPrefix, "SSH_FORGE="+f.sshPrefix)
}

// lfsChecksum is the cksum of each LFS file that createRepositories commits.
const lfsChecksum = "2052179976 588895"

// createRepositories pushes shop, which has an LFS file and the submodule lib
// by a relative URL; lib, which has an LFS file and the submodule nested by an
// SSH URL; and the unrelated shop-private.
func (f *forge) createRepositories(t testing.TB) {
	f.runAsDeveloper(t, `
		start_repository() {
			git init -q $1; cd $1; git remote add origin $FORGE$1.git; echo $1 >README
			git commit -qm empty --allow-empty; git push -q origin main # Gitea accepts LFS objects only for an existing repository.
		}
		add_lfs_file() { git lfs track '*.bin' >/dev/null; seq 100000 >data.bin; }
		add_submodule() {
			git config -f .gitmodules submodule.$1.path $1; git config -f .gitmodules submodule.$1.url $2
			git clone -q ../$1 $1
		}
		push_repository() { git add -A; git commit -qm first; git push -q origin main; cd ..; }
		start_repository shop-private; push_repository
		start_repository nested; push_repository
		start_repository lib; add_lfs_file; add_submodule nested ${SSH_FORGE}nested.git; push_repository
		start_repository shop; add_lfs_file; add_submodule lib ../lib.git; push_repository`)
}

// newCertificate returns a self-signed certificate for 127.0.0.1 and companyHost.
func newCertificate() (certificate tls.Certificate, certificatePEM, keyPEM string) {
	publicKey, privateKey, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: companyHost},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
		DNSNames: []string{companyHost, "localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificatePEM = encodePEM("CERTIFICATE", testutil.Must(x509.CreateCertificate(rand.Reader, template, template, publicKey, privateKey)))
	keyPEM = encodePEM("PRIVATE KEY", testutil.Must(x509.MarshalPKCS8PrivateKey(privateKey)))
	return testutil.Must(tls.X509KeyPair([]byte(certificatePEM), []byte(keyPEM))), certificatePEM, keyPEM
}

func encodePEM(blockType string, data []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: data}))
}

func newSSHKey() (privateKeyPEM string, signer ssh.Signer) {
	_, key, _ := ed25519.GenerateKey(nil)
	return string(pem.EncodeToMemory(testutil.Must(ssh.MarshalPrivateKey(key, "")))), testutil.Must(ssh.NewSignerFromKey(key))
}

// toWindowsText returns text as Notepad saves it.
func toWindowsText(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
