//go:build e2e

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/util/cert"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

var _ = Describe("A workspace with a certificate", func() {
	It("waits for it, and then answers over TLS alone", func() {
		w := createWorkspace(createNamespace(), "shop", func(spec *v1alpha1.QwenWorkspaceSpec) {
			spec.Expose = &v1alpha1.Expose{TLSSecretName: "shop-tls"}
		})
		Eventually(w.getCondition).WithArguments(v1alpha1.ConditionReady).Should(HaveField("Reason", v1alpha1.ReasonSecretMissing))

		host, authority := w.getObject().Status.Host, filepath.Join(GinkgoT().TempDir(), "ca.crt")
		certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(authority, certificate, 0o600)).To(Succeed())
		createSecret(w.Namespace, "shop-tls", map[string]string{"tls.crt": string(certificate), "tls.key": string(key)})
		Eventually(w.getCondition).WithArguments(v1alpha1.ConditionReady).Should(HaveField("Reason", v1alpha1.ReasonRunning))
		w.api = api{url: w.getObject().Status.URL, token: w.getToken()}
		Expect(w.url).To(Equal("https://" + host))
		Eventually(func() error {
			return exec.Command("curl", "--fail", "--cacert", authority, w.url+"/health").Run()
		}).Should(Succeed())

		By("serving the official client and the plugin")
		for _, transport := range []string{"http", "ws"} {
			cmd := w.newNodeCommand("editor.mjs", transport, w.url)
			cmd.Env = append(cmd.Env, "NODE_EXTRA_CA_CERTS="+authority)
			Expect(startEditor(cmd).runTurn("hello")).To(Equal("echo: hello"))
		}
		Expect(w.runPlugin("prompt", "--ca-file", authority, "hello")).To(Equal("echo: hello"))

		By("naming the certificate to a user who does not trust it")
		output, err := w.newPluginCommand("prompt", "hello").CombinedOutput()
		Expect(err).To(HaveOccurred())
		Expect(string(output)).To(ContainSubstring("--ca-file"))

		By("having no route in clear text")
		Expect(api{url: "http://" + host}.getStatusCode("/health")).To(Equal(http.StatusNotFound))
	})
})
