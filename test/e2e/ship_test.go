//go:build e2e

package e2e

import (
	"os/exec"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// slowDevServer listens only after the setup has ended, as a bundler does.
const slowDevServer = `(sleep 2; exec node -e 'require("http").createServer((_, response) => response.end("dev server")).listen(3000, "localhost")') &`

// startForward returns the local URL of the workspace's port 3000.
func (w *workspace) startForward(flags ...string) string {
	GinkgoHelper()
	forward := must(gexec.Start(exec.Command("kubectl-qwen", append([]string{"forward", w.Name, "-n", w.Namespace, ":3000"}, flags...)...), GinkgoWriter, GinkgoWriter))
	DeferCleanup(func() { Eventually(forward.Interrupt()).Should(gexec.Exit(0)) })
	Eventually(forward.Out).Should(gbytes.Say("-> 3000"))
	return "http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(string(forward.Out.Contents()))
}

var _ = Describe("A developer", func() {
	It("reaches a dev server after a sleep, and pushes the work to the git server", func() {
		namespace := createNamespace()
		company.createSecrets(namespace)
		repository := v1alpha1.Git{URL: httpsBaseURL + "/shop.git", Ref: "v1", PushBranches: []string{"qwen/*"}}
		w := createWorkspace(namespace, namespace, withRealAgent, withRepository(repository, "https"), func(spec *v1alpha1.QwenWorkspaceSpec) {
			spec.Setup = v1alpha1.Setup{OnCreate: "echo shipped >NOTES.md", OnStart: slowDevServer}
		}).waitUntilReady()
		getBody := func(url string) string {
			return runCommand(exec.Command("curl", "-sS", "--fail", "--noproxy", "*", url))
		}

		urls := []string{w.startForward(), w.startForward("--port-forward")}
		Expect(getBody(urls[0])).To(Equal("dev server"))
		Expect(runKubectl("qwen", "forward", w.Name, "-n", namespace)).To(MatchRegexp(`\APORT +PROCESS\n3000 +\S+\z`))

		By("pushing")
		Expect(runKubectl("qwen", "diff", w.Name, "-n", namespace, "--stat")).To(And(ContainSubstring("NOTES.md"), ContainSubstring("1 file changed")))
		Expect(runKubectl("qwen", "push", w.Name, "-n", namespace, "-m", "Add the notes")).To(MatchRegexp(`branch qwen/%s\.\nhttps://\S+/team/shop/`, w.Name))
		Expect(company.runClient(company.cloneRepository("shop"), "git", "show", "--format=%s", "--name-only", "origin/qwen/"+w.Name)).To(Equal("Add the notes\n\nNOTES.md"))

		By("connecting after a sleep, through the Ingress and through the API server")
		w.patchSpec(withSleepAfter(idleTimeout))
		for _, url := range urls {
			w.waitUntilAsleep()
			Expect(getBody(url)).To(Equal("dev server"))
		}
	})
})
