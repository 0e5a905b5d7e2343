package plugin_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func setCondition(conditionType string, status metav1.ConditionStatus, reason, message string) {
	GinkgoHelper()
	updateStatus(func(ws *v1alpha1.QwenWorkspace) {
		meta.SetStatusCondition(&ws.Status.Conditions, metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: message})
	})
}

var _ = Describe("create", func() {
	It("sets the fields for git, the model, setup and the network", func() {
		runSuccessfully("create", "shop", "https://git.example.com/shop.git", "--wait=false",
			"--git-secret=git", "--push-branch=qwen/*", "--push-branch=fix-*", "--submodules=false", "--lfs=false",
			"--model=m", "--model-url=https://models.example.com", "--model-protocol=Anthropic", "--context-window=131072",
			"--setup-on-create=npm ci", "--setup-on-start=npm run dev &", "--setup-timeout=1h",
			"--http-proxy=http://proxy.example.com:3128", "--no-proxy=.a.example,.b.example", "--ca-bundle=corporate:ca.pem", "--existing-claim=old")
		Expect(json.Marshal(getWorkspace().Spec)).To(MatchJSON(`{
			"git": {"url": "https://git.example.com/shop.git", "secretRef": {"name": "git"}, "pushBranches": ["qwen/*", "fix-*"], "submodules": false, "lfs": false},
			"model": {"name": "m", "baseURL": "https://models.example.com", "protocol": "Anthropic", "contextWindow": 131072},
			"setup": {"onCreate": "npm ci", "onStart": "npm run dev &", "timeout": "1h0m0s"},
			"network": {
				"proxy": {"url": "http://proxy.example.com:3128", "noProxy": [".a.example", ".b.example"]},
				"caBundleRef": {"name": "corporate", "key": "ca.pem"}},
			"storage": {"existingClaim": "old"}}`))
	})

	It("declines the default model and the default proxy", func() {
		runSuccessfully("create", "shop", "--wait=false", "--no-default-model", "--http-proxy=")
		Expect(json.Marshal(getWorkspace().Spec)).To(MatchJSON(`{"model": {}, "network": {"proxy": {}}}`))
	})

	It("announces a reused volume once, and then reports a repository mismatch", func() {
		create := startCommand("create", "shop", "https://git.example.com/new.git")
		setPhase(v1alpha1.PhaseStarting, v1alpha1.ReasonStarting, "")
		setCondition(v1alpha1.ConditionVolumeReused, metav1.ConditionTrue, v1alpha1.ReasonVolumeReused, "the claim was retained")
		Eventually(create.err).Should(gbytes.Say("warning: VolumeReused: the claim was retained\n"))
		setPhase(v1alpha1.PhaseFailed, v1alpha1.ReasonRepositoryMismatch, "the volume has old.git, not new.git")
		create.expectExit(1)
		Expect(create.err).NotTo(gbytes.Say("VolumeReused"))
		Expect(create.getStderr()).To(ContainSubstring("RepositoryMismatch (the volume has old.git, not new.git)"))
	})

	Context("with a setup command", func() {
		var gate string
		BeforeEach(func() { gate = filepath.Join(GinkgoT().TempDir(), "gate") })
		openGate := func() { Expect(os.WriteFile(gate, nil, 0o600)).To(Succeed()) }
		// startCreate runs lastCommand after the gate opens.
		startCreate := func(token, lastCommand string, flags ...string) *process {
			script := `printf 'first\033[2J\n'; until [ -e ` + gate + ` ]; do sleep 0.02; done; ` + lastCommand
			daemon := testdaemon.Start(GinkgoTB(), testdaemon.Options{Flags: []string{"--setup-on-create", script}})
			Expect(api.Create(context.Background(), newTokenSecret(token))).To(Succeed())
			create := startCommand(append([]string{"create", "shop", "--setup-on-create", script}, flags...)...)
			updateStatus(func(ws *v1alpha1.QwenWorkspace) { ws.Status.URL, ws.Status.Host = daemon.URL, "shop.example.com" })
			setCondition(v1alpha1.ConditionSetupComplete, metav1.ConditionFalse, v1alpha1.ReasonSetupPending, "")
			setPhase(v1alpha1.PhaseRunning, v1alpha1.ReasonRunning, "")
			return create
		}

		It("streams its escaped output while it runs", func() {
			create := startCreate(testdaemon.Token, "printf last")
			Eventually(create.err).Should(gbytes.Say(`first\\u001b\[2J\n`))
			Expect(create.status).NotTo(Receive())
			openGate()
			Expect(create.expectExit(0)).To(ContainSubstring("shop is ready"))
			Expect(create.err).To(gbytes.Say("last\n"))
		})

		It("fails with its output and its exit status", func() {
			openGate()
			create := startCreate(testdaemon.Token, "echo no such package >&2; exit 7")
			Expect(create.expectExit(1)).To(BeEmpty())
			Expect(create.getStderr()).To(MatchRegexp("(?s)no such package\n.*error: .*setup failed: .*onCreate.* 7.*kubectl qwen shell"))
		})

		It("applies an explicit --timeout to it", func() {
			create := startCreate(testdaemon.Token, "true", "--timeout=5s")
			create.expectExit(1)
			Expect(create.getStderr()).To(ContainSubstring("still running its setup commands"))
		})

		It("reports the condition if the daemon is inaccessible", func() {
			create := startCreate("wrong-token", "true")
			Eventually(create.err).Should(gbytes.Say("without their output: .*rejected the token"))
			setCondition(v1alpha1.ConditionSetupComplete, metav1.ConditionFalse, v1alpha1.ReasonSetupFailed, "status 7: no such package")
			create.expectExit(1)
			Expect(create.getStderr()).To(ContainSubstring("setup failed: status 7: no such package"))
		})
	})
})
