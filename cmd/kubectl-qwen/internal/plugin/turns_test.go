package plugin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// startOnTerminal starts a command on a pseudo-terminal.
func startOnTerminal(args ...string) (p *process, screen *gbytes.Buffer, keyboard io.Writer) {
	GinkgoHelper()
	user, tty, err := pty.Open()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(tty.Close)
	DeferCleanup(user.Close)
	return startWithStreams(genericiooptions.IOStreams{In: tty, Out: tty, ErrOut: tty}, args...), gbytes.BufferReader(user), user
}

var _ = Describe("a turn", func() {
	var (
		daemon         *testdaemon.Daemon
		proxy          *testdaemon.Proxy
		hashFile, gate string
	)
	BeforeEach(func() {
		hashFile, gate = createTempFile(bearer.HashToken(testdaemon.Token)), filepath.Join(GinkgoT().TempDir(), "gate")
		daemon = testdaemon.Start(GinkgoTB(), testdaemon.Options{Flags: []string{"--token-hash-file", hashFile}, Env: []string{"QWEN_SERVER_TOKEN="}})
		proxy = testdaemon.NewProxy(GinkgoTB(), daemon.URL)
		createRunningWorkspace(proxy.URL)
	})
	openGate := func() { Expect(os.WriteFile(gate, nil, 0o600)).To(Succeed()) }
	listSessions := func() string { return runSuccessfully("sessions", "shop") }

	It("takes its prompt from the arguments and standard input", func() {
		Expect(runSuccessfully("prompt", "shop", "hello", "there")).To(Equal("echo: hello there\n"))
		Expect(startWithStreams(newInputStreams("\ufefflog\r\n"), "prompt", "shop", "explain").expectExit(0)).To(Equal("echo: explain\n\nlog\n"))
		Expect(startWithStreams(newInputStreams("alone"), "prompt", "shop").expectExit(0)).To(Equal("echo: alone\n"))
	})

	It("starts a session unless one is selected", func() {
		runSuccessfully("prompt", "shop", "first")
		Expect(runSuccessfully("prompt", "shop", "--continue", "--approval-mode=plan", "--model=large", "@status")).To(Equal("mode=plan model=large turns=1\n"))
		Expect(runSuccessfully("prompt", "shop", "@status")).To(ContainSubstring("turns=0"))
		var list wire.SessionList
		Expect(json.Unmarshal([]byte(runSuccessfully("sessions", "shop", "-o=json")), &list)).To(Succeed())
		Expect(list.Sessions).To(HaveLen(2))
		Expect(runSuccessfully("prompt", "shop", "--session", list.Sessions[1].SessionID, "@status")).To(ContainSubstring("turns=2"))
		startCommand("prompt", "shop", "--session=nope", "hello").expectError("nope", "kubectl qwen sessions")
	})

	It("can be run more often than the daemon's session limit", func() {
		daemon.Stop()
		daemon.Flags = append(daemon.Flags, "--max-sessions=2")
		daemon.Start()
		for range 5 {
			runSuccessfully("prompt", "shop", "hello")
		}
	})

	It("belongs to a session that can be searched by title and deleted", func() {
		cart := strings.TrimSpace(runSuccessfully("prompt", "shop", "--detach", "Fix the Cart @wait"))
		other := strings.TrimSpace(runSuccessfully("prompt", "shop", "--detach", "Update the docs"))
		Eventually(func() string { return runSuccessfully("sessions", "shop", "--search=cart") }).Should(And(ContainSubstring(cart), Not(ContainSubstring(other))))
		Expect(runSuccessfully("sessions", "shop", "--search=absent")).To(BeEmpty())

		Expect(runSuccessfully("sessions", "shop", "--delete", cart)).To(Equal("session " + cart + " deleted\n"))
		Expect(listSessions()).To(And(ContainSubstring(other), Not(ContainSubstring(cart))))
		startCommand("sessions", "shop", "--delete", cart).expectError("there is no session "+cart, "kubectl qwen sessions")
	})

	It("shows the daemon's notices in prompt and attach", func() {
		daemon.Stop()
		daemon.Flags = append(daemon.Flags, "--setup-on-start", "exit 7")
		daemon.Start()
		for _, args := range [][]string{{"prompt", "shop", "hello"}, {"attach", "shop"}} {
			command := startCommand(args...)
			Expect(command.expectExit(0)).To(And(HaveSuffix("echo: hello\n"), Not(ContainSubstring("onStart"))))
			Expect(command.getStderr()).To(MatchRegexp(`(?m)^\[(warning|error)\] .*onStart.* 7`))
		}
	})

	It("works by URL, with the token in a file or the environment", func() {
		Expect(runSuccessfully("prompt", "--url", daemon.URL+"/acp", "--token-file", createTempFile(testdaemon.Token+"\r\n"), "hello")).To(Equal("echo: hello\n"))
		GinkgoT().Setenv("QWEN_SERVER_TOKEN", testdaemon.Token)
		Expect(runSuccessfully("sessions", "--url", daemon.URL+"/")).To(MatchRegexp("Idle .* hello\n"))
		Expect(runSuccessfully("attach", "--url", daemon.URL)).To(Equal("> hello\necho: hello\n"))
		Expect(runSuccessfully("open", "--url", daemon.URL, "--print")).To(Equal(daemon.URL + "/#token=" + testdaemon.Token + "\n"))
	})

	It("cannot send control sequences, in any format", func() {
		const controlSequences = `@update {"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"\u001b]0;x\u0007\u009b2J"}}`
		Expect(runSuccessfully("prompt", "shop", controlSequences)).To(Equal(`\u001b]0;x\u0007\u009b2J` + "\n"))
		for _, args := range [][]string{{"prompt", "shop", "-o=json", "@say \x1b\u009b"}, {"attach", "shop", "-o=yaml"}, {"attach", "shop"}, {"sessions", "shop"}} {
			Expect(runSuccessfully(args...)).NotTo(Or(BeEmpty(), ContainSubstring("\x1b"), ContainSubstring("\u009b")))
		}
	})

	It("is a line of JSON for each event with -o json", func() {
		var last wire.Envelope
		for line := range strings.Lines(runSuccessfully("prompt", "shop", "-o=json", "@chunks 3")) {
			Expect(json.Unmarshal([]byte(line), &last)).To(Succeed())
		}
		Expect(last.Type).To(Equal(wire.EventTurnComplete))
	})

	It("reports a failure in its exit code", func() {
		failed := startCommand("prompt", "shop", "@fail no credit")
		failed.expectExit(2)
		Expect(failed.getStderr()).To(MatchRegexp(`\Aerror: the turn failed: .*no credit.*\n\z`))
		startCommand("attach", "shop").expectExit(2)
	})

	It("denies permission requests without a terminal", func() {
		prompt := startCommand("prompt", "shop", "@ask")
		Expect(prompt.expectExit(3)).To(ContainSubstring("permission: reject"))
		Expect(prompt.getStderr()).To(ContainSubstring("--approval-mode"))
	})

	It("prompts for permission requests on a terminal", func() {
		prompt, screen, keyboard := startOnTerminal("prompt", "shop", "@ask 2")
		Eventually(screen).Should(gbytes.Say(`(?s)requests permission.*Choose a number`))
		fmt.Fprintln(keyboard, "1")
		Eventually(screen).Should(gbytes.Say(`(?s)requests permission.*Choose a number`))
		fmt.Fprintln(keyboard, "2")
		prompt.expectExit(0)
		Eventually(screen.Contents).Should(And(ContainSubstring("permission: allow"), ContainSubstring("permission: always")))
	})

	It("is cancelled by Ctrl-C, even during a dialog", func() {
		prompt, screen, _ := startOnTerminal("prompt", "shop", "@ask @wait")
		Eventually(screen).Should(gbytes.Say("Choose a number"))
		prompt.interrupt()
		prompt.expectExit(130)
		startCommand("attach", "shop").expectExit(4)
	})

	It("continues when detached, and attach votes on its requests and reports its outcome", func() {
		id := strings.TrimSpace(runSuccessfully("prompt", "shop", "--detach", "@ask"))
		Eventually(listSessions).Should(MatchRegexp(id + " +NeedsApproval"))

		observer := startCommand("attach", "shop")
		Eventually(observer.err).Should(gbytes.Say("waiting for another client"))
		observer.interrupt()
		observer.expectExit(130)

		runSuccessfully("prompt", "shop", "--detach", "--continue", "queued")
		attach, screen, keyboard := startOnTerminal("attach", "shop", id)
		Eventually(screen).Should(gbytes.Say(`(?s)> @ask.*Choose a number`))
		fmt.Fprintln(keyboard, "y")
		Eventually(screen).Should(gbytes.Say(`(?s)permission: allow.*echo: queued`))
		attach.expectExit(0)
	})

	It("survives a disconnect during which the URL and the token change", func(ctx context.Context) {
		prompt := startCommand("prompt", "shop", "@say before\n@wait "+gate+"\n@say after")
		Eventually(prompt.out).Should(gbytes.Say("before"))
		proxy.SetTarget("")
		proxy.ResetConnections()
		openGate()
		Expect(api.Update(ctx, newTokenSecret("rotated"))).To(Succeed())
		Expect(os.WriteFile(hashFile, []byte(bearer.HashToken("rotated")), 0o600)).To(Succeed())
		updateStatus(func(ws *v1alpha1.QwenWorkspace) { ws.Status.URL = daemon.URL })
		Expect(prompt.expectExit(0)).To(Equal("beforeafter\n"))
	})

	It("survives a disconnect after the user loses access to the cluster", func(ctx context.Context) {
		kubeconfig, binding := createUserWithAccess(ctx, "get", "qwenworkspaces", "secrets")
		prompt := startCommand("prompt", "shop", "--kubeconfig", kubeconfig, "@say before\n@wait "+gate+"\n@say after")
		Eventually(prompt.out).Should(gbytes.Say("before"))
		Expect(api.Delete(ctx, binding)).To(Succeed())
		Eventually(func() int { return <-startCommand("token", "shop", "--kubeconfig", kubeconfig).status }).Should(Equal(1))
		proxy.ResetConnections()
		openGate()
		Expect(prompt.expectExit(0)).To(Equal("beforeafter\n"))
	})

	It("prints the attach command after a long outage", func() {
		prompt := startCommand("prompt", "shop", "--outage-limit=3s", "@say before\n@wait "+gate)
		Eventually(prompt.out).Should(gbytes.Say("before"))
		proxy.SetTarget("")
		proxy.ResetConnections()
		prompt.expectExit(1)
		Expect(prompt.getStderr()).To(MatchRegexp("may still be running: see `kubectl qwen attach -n .* shop [-0-9a-f]{36}`\n"))
	})

	It("reaches an editor through connect, whose output is only JSON-RPC", func(ctx context.Context) {
		in, editor := io.Pipe()
		connect := startWithStreams(genericiooptions.IOStreams{In: in}, "connect", "shop")
		callMethod := func(id int, method, params string) {
			fmt.Fprintf(editor, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
			Eventually(connect.out).Should(gbytes.Say(`"id":%d,"result"`, id))
		}
		callMethod(1, "initialize", `{"protocolVersion":1,"clientCapabilities":{}}`)
		callMethod(2, "session/new", `{"cwd":"/home/me/shop","mcpServers":[]}`)
		session := strings.Fields(strings.Split(listSessions(), "\n")[1])[0]

		Expect(api.Update(ctx, newTokenSecret("rotated"))).To(Succeed())
		Expect(os.WriteFile(hashFile, []byte(bearer.HashToken("rotated")), 0o600)).To(Succeed())
		daemon.Stop()
		daemon.Start()
		callMethod(3, "session/prompt", `{"sessionId":"`+session+`","prompt":[{"type":"text","text":"hello"}]}`)
		editor.Close()
		out := connect.expectExit(0)
		Expect(out).To(ContainSubstring("echo: hello"))
		for line := range strings.Lines(out) {
			Expect(line).To(And(HavePrefix(`{"jsonrpc"`), MatchJSON(line)))
		}
	})
})
