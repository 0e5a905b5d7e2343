//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// newPluginCommand returns a `kubectl qwen` command for this workspace.
func (w *workspace) newPluginCommand(verb string, args ...string) *exec.Cmd {
	return exec.Command("kubectl", append([]string{"qwen", verb, w.Name, "-n", w.Namespace}, args...)...)
}

func (w *workspace) runPlugin(verb string, args ...string) string {
	GinkgoHelper()
	return runCommand(w.newPluginCommand(verb, args...))
}

func (w *workspace) startPlugin(verb string, args ...string) *gexec.Session {
	GinkgoHelper()
	session := must(gexec.Start(w.newPluginCommand(verb, args...), GinkgoWriter, GinkgoWriter))
	DeferCleanup(func() { session.Kill() })
	return session
}

var _ = Describe("kubectl qwen, on a workspace with no host,", func() {
	It("creates it from git, has the real agent work, and pulls the changes", func() {
		w := &workspace{ObjectKey: client.ObjectKey{Namespace: createNamespace(), Name: "shop"}}
		company.createSecrets(w.Namespace)
		createSecret(w.Namespace, "model", map[string]string{"apiKey": "the-model-key"})
		Expect(w.runPlugin("create", httpsBaseURL+"/shop.git", "--git-secret=https",
			"--model=demo", "--model-url="+modelURL, "--model-secret=model")).To(HaveSuffix("is ready"))
		Expect(w.runPlugin("shell", "--", "env")).NotTo(ContainSubstring("the-model-key"))

		local := company.cloneRepository("shop")
		Expect(w.runPlugin("prompt", "--approval-mode=auto-edit", "@write /workspace/new.txt from the agent")).To(HavePrefix("tool said"))
		w.runShell("git mv README.md README; git -c user.name=a -c user.email=a@example.com commit -qm Move; head -c 3000000 /dev/urandom >blob")
		Expect(w.runPlugin("diff")).To(And(ContainSubstring("+from the agent"), ContainSubstring("rename to README"), ContainSubstring("GIT binary patch")))
		Expect(w.runPlugin("pull", "--dir", local)).To(ContainSubstring("3 files changed"))
		Expect(os.ReadFile(filepath.Join(local, "new.txt"))).To(BeEquivalentTo("from the agent"))
		Expect(runCommand(exec.Command("git", "-C", local, "hash-object", "blob"))).To(Equal(w.runShell("git hash-object blob")))
		Expect(w.runShell("git status --short")).To(Equal("?? blob\n?? new.txt"))
	})

	It("keeps an editor's turn through a new token, and its session through suspend and resume", func() {
		w := startWorkspace(withoutHost)
		editor := w.connectEditor()
		editor.startTurn("@ask")
		editor.waitForMessage("permission")
		Expect(w.runPlugin("token", "--rotate")).To(And(Equal(w.getToken()), Not(Equal(w.token))))
		Expect(w.getStatusCode("/capabilities")).To(Equal(http.StatusUnauthorized))

		suspend := w.startPlugin("suspend")
		Eventually(suspend.Err).Should(gbytes.Say(v1alpha1.ReasonWaitingForTurn))
		editor.allowRequest()
		Expect(editor.waitForAnswer()).To(ContainSubstring("permission: allow"))
		Eventually(suspend).Should(gexec.Exit(0))
		Eventually(w.getPod).Should(HaveField("UID", BeEmpty()))

		w.runPlugin("resume")
		Expect(editor.runTurn("@status")).To(ContainSubstring("turns=1"))
	})

	It("lets it sleep under a silent editor, wakes it on demand, and keeps it awake for a shell", func() {
		w := startWorkspace(withoutHost, withSleepAfter(idleTimeout))
		editor := w.connectEditor()
		open := w.startPlugin("open", "--print")
		Eventually(open.Out).Should(gbytes.Say("\n"))
		address, token, _ := strings.Cut(strings.TrimSpace(string(open.Out.Contents())), "/#token=")
		Expect(editor.runTurn("hello")).To(Equal("echo: hello"))
		w.waitUntilAsleep()
		Consistently(w.isAsleep, idleTimeout).Should(BeTrue())
		Expect(editor.runTurn("@status")).To(ContainSubstring("turns=1"))

		w.waitUntilAsleep()
		Expect(api{url: address, token: token}.getStatusCode("/capabilities")).To(Equal(http.StatusOK), "through the console's local port")

		w.waitUntilAsleep()
		shell := w.newPluginCommand("shell")
		terminal := must(pty.StartWithSize(shell, &pty.Winsize{Rows: 31, Cols: 97}))
		DeferCleanup(terminal.Close)
		screen := gbytes.BufferReader(terminal)
		Eventually(screen).Should(gbytes.Say(`\$ `))
		pod := w.getLivePodUID()
		fmt.Fprintf(terminal, "sleep %d; stty size; exit 7\n", 3*idleTimeout/time.Second)
		Eventually(screen).Should(gbytes.Say("31 97"))
		Expect(w.getLivePodUID()).To(Equal(pod))
		Expect(shell.Wait()).To(MatchError("exit status 7"))
	})
})
