//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// editor is a running clients/editor.mjs: the official ACP client with one session.
type editor struct {
	session   string
	input     io.WriteCloser
	messages  recorder[editorMessage]
	turnStart int // The index of the current turn's first message.
}

type editorMessage struct{ Kind, Text string }

// newNodeCommand returns a command that runs one of the published clients, in a directory that the workspace does not have.
func (a api) newNodeCommand(script string, args ...string) *exec.Cmd {
	cmd := exec.Command("node", append([]string{must(filepath.Abs("clients/" + script))}, args...)...)
	cmd.Dir = GinkgoT().TempDir()
	cmd.Env = append(os.Environ(), "QWEN_SERVER_TOKEN="+a.token)
	return cmd
}

// openEditor connects over "http" or "ws", to a new session or to the one named.
func (a api) openEditor(transport string, session ...string) *editor {
	GinkgoHelper()
	return startEditor(a.newNodeCommand("editor.mjs", append([]string{transport, a.url}, session...)...))
}

// connectEditor opens a new session through `kubectl qwen connect`, which has only the kubeconfig.
func (w *workspace) connectEditor() *editor {
	GinkgoHelper()
	return startEditor(api{}.newNodeCommand("editor.mjs", "stdio", "kubectl", "qwen", "connect", w.Name, "-n", w.Namespace))
}

func startEditor(cmd *exec.Cmd) *editor {
	GinkgoHelper()
	e := &editor{input: must(cmd.StdinPipe())}
	output := must(cmd.StdoutPipe())
	cmd.Stderr, cmd.WaitDelay = GinkgoWriter, ingressSyncDelay
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() {
		_ = cmd.Process.Kill() // Editors end their agents in the same way.
		_ = cmd.Wait()
	})
	go e.messages.readLines(output, func(line string) (string, bool) { return line, true })
	e.session = e.waitForMessage("session")
	return e
}

func (e *editor) startTurn(text string) {
	GinkgoHelper()
	e.turnStart = len(e.messages.getValues())
	must(fmt.Fprintln(e.input, text))
}

// waitForMessage returns the text of the current turn's first message of the given kind.
func (e *editor) waitForMessage(kind string) string {
	GinkgoHelper()
	found := e.messages.waitForValueFrom(e.turnStart, func(s editorMessage) bool { return s.Kind == kind || s.Kind == "reply" })
	Expect(found.Kind).To(Equal(kind), "the turn ended first: %v", e.messages.getValuesFrom(e.turnStart))
	return found.Text
}

func (e *editor) allowRequest() {
	GinkgoHelper()
	e.waitForMessage("permission")
	must(fmt.Fprintln(e.input, "allow"))
}

// waitForTranscript waits for the turn to succeed, and returns every message that the editor received in it.
func (e *editor) waitForTranscript() []editorMessage {
	GinkgoHelper()
	Expect(e.waitForMessage("reply")).To(Equal(wire.StopEndTurn))
	return e.messages.getValuesFrom(e.turnStart)
}

func (e *editor) waitForAnswer() string {
	GinkgoHelper()
	var text strings.Builder
	for _, s := range e.waitForTranscript() {
		if s.Kind == "agent_message_chunk" {
			text.WriteString(s.Text)
		}
	}
	return text.String()
}

func (e *editor) runTurn(text string) string {
	GinkgoHelper()
	e.startTurn(text)
	return e.waitForAnswer()
}

func (e *editor) close() {
	GinkgoHelper()
	Expect(e.input.Close()).To(Succeed())
	Eventually(e.messages.ended.Load).Should(BeTrue())
}
