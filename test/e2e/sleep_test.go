//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const idleTimeout = 3 * time.Second

var _ = Describe("An idle workspace", func() {
	It("finishes a turn that has no client before it sleeps", func() {
		w := startWorkspace(withSleepAfter(idleTimeout))
		session := w.createSession()
		cursor := w.submitPrompt(session, "@wait /workspace/gate\n@say finished")
		pod := w.getLivePodUID()
		Consistently(w.getLivePodUID, 4*idleTimeout).Should(Equal(pod))
		w.runShell("touch gate")

		w.waitUntilAsleep()
		runKubectl("-n", w.Namespace, "wait", "--for=condition=Ready", "qws/"+w.Name, "--timeout", "0")
		Expect(w.subscribeToEvents(session, cursor).waitForAnswer()).To(Equal("finished"))
	})

	It("wakes for each unmodified client, which finds the old session as it was", SpecPriority(2), func() {
		w := startWorkspace(withRealAgent, withSleepAfter(idleTimeout))
		session := w.createSession()
		cursor := w.submitPrompt(session, "@stream 3")
		Expect(w.subscribeToEvents(session, cursor).waitForAnswer()).To(Equal("w0 w1 w2 "))

		for _, transport := range []string{"http", "ws"} {
			By("the official client over " + transport)
			w.waitUntilAsleep()
			editor := w.openEditor(transport, session)
			Expect(editor.runTurn("@history from " + transport)).To(HavePrefix("earlier prompts:\n@stream 3"))
			editor.close()
		}

		By("the Qwen SDK")
		w.waitUntilAsleep()
		Expect(runCommand(w.newNodeCommand("qwen-sdk.mjs", w.url, session, "@pong from the SDK"))).To(Equal(wire.StopEndTurn))

		By("curl")
		w.waitUntilAsleep()
		var accepted wire.Cursor
		Expect(json.Unmarshal([]byte(runCommand(exec.Command("curl", "-sS", "--fail-with-body", "-H", "Authorization: Bearer "+w.token,
			"--json", `{"prompt": [{"type": "text", "text": "@history from curl"}]}`, w.url+"/session/"+session+"/prompt",
		))), &accepted)).To(Succeed())
		Expect(w.subscribeToEvents(session, accepted).waitForAnswer()).To(Equal(
			"earlier prompts:\n@stream 3\n@history from http\n@history from ws\n@pong from the SDK"))

		Expect(w.subscribeToEvents(session, cursor).waitForAnswer()).To(Equal("w0 w1 w2 "), "the replay from the first cursor")
	})

	It("wakes for kubectl qwen prompt when it has no host", func() {
		w := startWorkspace(withoutHost, withSleepAfter(idleTimeout))
		w.waitUntilAsleep()
		Expect(runKubectl("qwen", "prompt", w.Name, "-n", w.Namespace, "wake up")).To(Equal("echo: wake up"))
	})

	It("wakes for neither a wrong token nor a health check", func() {
		w := startWorkspace(withSleepAfter(idleTimeout))
		w.waitUntilAsleep()
		Consistently(func(g Gomega) {
			g.Expect(api{w.url, "wrong"}.getStatusCode("/capabilities")).To(Equal(http.StatusUnauthorized))
			g.Expect(w.getStatusCode("/health")).To(Equal(http.StatusOK))
			g.Expect(w.isAsleep()).To(BeTrue())
		}, 2*idleTimeout, time.Second).Should(Succeed())
		Expect(w.getObject().Annotations).NotTo(HaveKey(v1alpha1.AnnotationWake))
	})

	DescribeTable("sleeps under a silent editor, and answers its next prompt in the same session", func(route option) {
		w := startWorkspace(route, withSleepAfter(idleTimeout))
		editor := w.connectEditor()
		Expect(editor.runTurn("@status")).To(ContainSubstring("turns=0"))
		w.waitUntilAsleep()
		Consistently(w.isAsleep, 3*idleTimeout).Should(BeTrue())
		Expect(editor.runTurn("@status")).To(ContainSubstring("turns=1"))
	},
		Entry("through an Ingress", withIngress),
		Entry("through a port-forward", withoutHost),
	)
})
