//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// toolchainImage is the agent's image with git-lfs added.
const toolchainImage = "localhost/qwen-code:toolchain"

const (
	proxiedHTTPSBaseURL = "https://" + proxiedGitHost + ":8443/" + gitUser
	proxiedSSHBaseURL   = "ssh://git@" + proxiedGitHost + ":2222/" + gitUser
)

func withCompanyProxy(spec *v1alpha1.QwenWorkspaceSpec) {
	spec.Network.Proxy = &v1alpha1.HTTPProxy{URL: companyProxyURL}
}

func withCompanyCA(spec *v1alpha1.QwenWorkspaceSpec) {
	spec.Network.CABundleRef = &v1alpha1.ConfigMapKeyRef{Name: "corporate-ca"}
}

// findSecrets lists the files and the process environments and command lines
// of the workspace container that hold one of secrets. It searches during a
// `kubectl exec`, and passes secrets on stdin so that its own processes hold none.
func (w *workspace) findSecrets(secrets ...string) string {
	GinkgoHelper()
	cmd := exec.Command("kubectl", "-n", w.Namespace, "exec", "-i", w.Name, "--", "sh", "-c",
		`grep -rlaF -D skip -f - /proc/[0-9]*/environ /proc/[0-9]*/cmdline $(ls -d /* | grep -vE '^/(proc|sys|dev|usr|bin|lib|lib64)$') 2>/dev/null; true`)
	cmd.Stdin = strings.NewReader(strings.Join(secrets, "\n"))
	return runCommand(cmd)
}

var _ = DescribeTableSubtree("A private repository behind a company proxy and a private CA", func(baseURL, secretName string) {
	Context("with the real agent", Ordered, ContinueOnFailure, SpecPriority(2), func() {
		var w *workspace
		var session string
		modelKey, branch := rand.Text(), "qwen/"+secretName

		BeforeAll(func() {
			namespace := createNamespace()
			company.createSecrets(namespace)
			createSecret(namespace, "model", map[string]string{"apiKey": modelKey + "\n"})
			git := v1alpha1.Git{URL: baseURL + "/app.git", PushBranches: []string{"qwen/*"}}
			w = createWorkspace(namespace, "app", withCompanyProxy, withCompanyCA, withRepository(git, secretName), func(spec *v1alpha1.QwenWorkspaceSpec) {
				spec.Agent = v1alpha1.Agent{Image: toolchainImage, ApprovalMode: "yolo"}
				spec.Model = &v1alpha1.Model{Name: "demo", BaseURL: proxiedModelURL, APIKeySecretRef: &v1alpha1.SecretKeyRef{Name: "model"}}
				spec.Setup = v1alpha1.Setup{OnCreate: "npm install -g --offline .", OnStart: "greet >/tmp/started; sleep 3600 &"}
			}).waitUntilReady()
			session = w.createSession()
		})

		It("is cloned with its nested submodule and its LFS file, and set up before the first prompt", func() {
			Expect(w.runTurn(session, "@shell cat /tmp/started && greet")).To(ContainSubstring("greetings\ngreetings"))
			Expect(w.runShell("cat lib/deep/README.md; sha256sum -c model.sha256; git status --short")).To(Equal("deep\nmodel.bin: OK"))
			Eventually(w.getCondition).WithArguments(v1alpha1.ConditionSetupComplete).Should(HaveField("Status", metav1.ConditionTrue))
		})

		It("lets the agent fetch, commit and push an allowed branch, LFS objects included", func() {
			w.runTurn(session, "@write /workspace/feature.txt from the agent")
			Expect(w.runTurn(session, "@shell head -c 100000 /dev/urandom >new.bin && git fetch --recurse-submodules && git checkout -b "+branch+
				" && git add -A && git commit -m Feature && git push origin HEAD && echo pushed-$?")).To(ContainSubstring("pushed-0"))

			local := company.cloneRepository("app")
			company.runClient(local, "git", "checkout", "-q", branch)
			Expect(os.ReadFile(filepath.Join(local, "feature.txt"))).To(BeEquivalentTo("from the agent"))
			Expect(company.runClient(local, "sha256sum", "new.bin")).To(Equal(w.runShell("sha256sum new.bin")))
		})

		It("rejects a push to main, and names the field", func() {
			Expect(w.runTurn(session, "@shell git commit --allow-empty -m Forbidden && git push origin HEAD:main")).To(And(
				ContainSubstring("remote rejected"), ContainSubstring("git.pushBranches")))
			Expect(company.runClient(company.cloneRepository("app"), "git", "log", "-1", "--format=%s", "main")).To(Equal("Add the files"))
		})

		It("cannot read another repository of the same server", func() {
			// The second URL is relative to the credential proxy's address for origin.
			Expect(w.runShell(`for url in ` + baseURL + `/other.git "$(git ls-remote --get-url origin)/%2e%2e/other.git"; do
				GIT_TERMINAL_PROMPT=0 git ls-remote "$url" 2>/dev/null || echo denied; done`)).To(Equal("denied\ndenied"))
		})

		It("has neither secret in any process or file of the agent's container", func() {
			marker := rand.Text()
			w.runShell("echo " + marker + " >/tmp/marker")
			Expect(w.findSecrets(marker, modelKey, company.Password, strings.Split(company.PrivateKey, "\n")[3],
				base64.StdEncoding.EncodeToString([]byte(gitUser+":"+company.Password)))).To(Equal("/tmp/marker"))
		})

		It("gives `kubectl qwen pull` the changes of a nested submodule and of an LFS file", func() {
			w.runShell("echo changed >lib/deep/README.md; head -c 2000000 /dev/urandom >model.bin")
			local := company.cloneRepository("app")
			company.runClient(local, "kubectl", "qwen", "pull", w.Name, "-n", w.Namespace)
			Expect(os.ReadFile(filepath.Join(local, "lib/deep/README.md"))).To(BeEquivalentTo("changed\n"))
			Expect(company.runClient(local, "sha256sum", "model.bin")).To(Equal(w.runShell("sha256sum model.bin")))
		})
	})
},
	Entry("over HTTPS", proxiedHTTPSBaseURL, "password"),
	Entry("over SSH", proxiedSSHBaseURL, "ssh"),
)

var _ = DescribeTable("A failed clone names only the setting that would help", func(expected, unexpected string, options ...option) {
	namespace := createNamespace()
	company.createSecrets(namespace)
	w := createWorkspace(namespace, "app", append(options, withoutHost, withRepository(v1alpha1.Git{URL: proxiedHTTPSBaseURL + "/shop.git"}, "password"))...)
	Eventually(w.getCondition).WithArguments(v1alpha1.ConditionReady).Should(And(
		HaveField("Reason", v1alpha1.ReasonCloneFailed),
		HaveField("Message", And(ContainSubstring(expected), Not(MatchRegexp(unexpected)))),
	))
},
	Entry("without the proxy", "network.proxy", "caBundleRef|egress", option(withCompanyCA)),
	Entry("without the CA", "network.caBundleRef", `network\.proxy|egress`, option(withCompanyProxy)),
)
