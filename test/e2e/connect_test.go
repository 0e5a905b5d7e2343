//go:build e2e

package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

var _ = Describe("An editor on kubectl qwen connect", Serial, func() {
	It("notices neither a restart of the proxy nor a new pod", func() {
		const command, chunks = "@shell echo allowed >>votes.txt", 100
		var words strings.Builder
		for i := range chunks {
			fmt.Fprintf(&words, "w%d ", i)
		}
		w := startWorkspace(withRealAgent)

		By("recording an undisturbed turn")
		voter, reader := w.connectEditor(), w.connectEditor()
		Expect(voter.runTurn("@pong")).To(Equal("pong")) // A session's first turn has extra updates.
		voter.startTurn(command)
		voter.allowRequest()
		undisturbed := voter.waitForTranscript()

		By("killing the proxy during a pending permission and a streamed answer")
		voter.startTurn(command)
		voter.waitForMessage("permission")
		subscriber := w.subscribeToEvents(voter.session, wire.Cursor{})
		reader.startTurn(fmt.Sprintf("@stream %d 100", chunks))
		reader.waitForMessage("agent_message_chunk")
		runKubectl("-n", "traefik", "delete", "pods", "--all", "--now")
		Eventually(subscriber.events.ended.Load).Should(BeTrue(), "the restart should close open streams")
		voter.allowRequest()
		Expect(voter.waitForTranscript()).To(Equal(undisturbed))
		Expect(w.runShell("cat votes.txt")).To(Equal("allowed\nallowed"))
		Expect(reader.waitForAnswer()).To(Equal(words.String()))

		By("replacing the pod")
		pod := w.getPod()
		Expect(kube.Delete(ctx, pod)).To(Succeed())
		Eventually(w.getPod).Should(HaveField("UID", Not(Equal(pod.UID))))
		Expect(voter.runTurn("@history")).To(Equal("earlier prompts:\n@pong\n" + command + "\n" + command))
	})
})
