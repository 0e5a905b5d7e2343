package plugin_test

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/plugin"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/version"
)

var _ = Describe("create", func() {
	It("creates the workspace that the flags describe, and prints the reason for each wait", func() {
		create := startCommand("create", "shop", "https://git.example.com/shop.git", "--ref=dev", "--git-secret=git", "--allow-push",
			"--model=m", "--model-url=https://models.example.com/v1", "--model-secret=model:key", "--approval-mode=plan",
			"--host=shop.example.com", "--tls=External", "--storage=20Gi", "--sleep-after=0")
		Expect(json.Marshal(getWorkspace().Spec)).To(MatchJSON(`{
			"git": {"url": "https://git.example.com/shop.git", "ref": "dev", "secretRef": {"name": "git"}, "allowPush": true},
			"model": {"name": "m", "baseURL": "https://models.example.com/v1", "apiKeySecretRef": {"name": "model", "key": "key"}},
			"agent": {"approvalMode": "plan"}, "expose": {"host": "shop.example.com", "tls": "External"},
			"storage": {"size": "20Gi"}, "sleepAfter": "0s"}`))
		Eventually(create.err).Should(gbytes.Say("shop: waiting for the operator"))
		setPhase(v1alpha1.PhaseStarting, v1alpha1.ReasonUnschedulable, "0/1 nodes are available")
		Eventually(create.err).Should(gbytes.Say(`shop: Unschedulable \(0/1 nodes are available\)`))
		setPhase(v1alpha1.PhaseRunning, v1alpha1.ReasonRunning, "")
		Expect(create.expectExit(0)).To(Equal("qwenworkspace.qwenworkspace.dev/shop is ready\n"))
	})

	It("stops at a failure, with its cause", func() {
		create := startCommand("create", "shop")
		setPhase(v1alpha1.PhaseFailed, v1alpha1.ReasonCloneFailed, "fatal: repository\nnot found\x1b[2J")
		create.expectExit(1)
		Expect(create.getStderr()).To(ContainSubstring(`error: workspace "shop" is not ready, CloneFailed (fatal: repository not found\u001b[2J): see`))
	})

	It("fails after its timeout", func() {
		create := startCommand("create", "shop", "--timeout=2s")
		create.expectExit(1)
		Expect(create.getStderr()).To(ContainSubstring(`error: workspace "shop" is still waiting for the operator`))
	})

	It("creates nothing in a dry run, and prints a manifest that the server accepts", func(ctx context.Context) {
		Expect(runSuccessfully("create", "shop", "--dry-run=server")).To(ContainSubstring("server dry run"))
		var ws v1alpha1.QwenWorkspace
		Expect(yaml.UnmarshalStrict([]byte(runSuccessfully("create", "shop", "git@example.com:shop.git", "--ref=1.10", "--template=standard", "--expose", "--dry-run", "-o=yaml")), &ws)).To(Succeed())
		Expect(ws.Kind).To(Equal(v1alpha1.Kind))
		Expect(api.Create(ctx, &ws)).To(Succeed())
		Expect(json.Marshal(getWorkspace().Spec)).To(MatchJSON(`{"git": {"url": "git@example.com:shop.git", "ref": "1.10"}, "templateRef": {"name": "standard"}, "expose": {}}`))
	})
})

var _ = Describe("list", func() {
	It("shows each workspace's state, as a table or for programs", func() {
		Expect(runSuccessfully("list")).To(BeEmpty())
		Expect(runSuccessfully("list", "-o=json")).To(MatchJSON(`{"apiVersion": "v1", "kind": "List", "items": []}`))
		createRunningWorkspace("https://shop.example.com")
		Expect(runSuccessfully("list")).To(MatchRegexp(`\ANAME +STATUS +URL +AGE +LAST-USED +TOKENS\nshop +Running +https://shop.example.com +\w+ +<none> +0\n\z`))
		setPhase(v1alpha1.PhaseFailed, v1alpha1.ReasonCloneFailed, "no such\nref")
		Expect(runSuccessfully("list", "-A", "-o=wide")).To(MatchRegexp(namespace + ` +shop +Failed:CloneFailed .* no such ref\n`))
		Expect(runSuccessfully("list", "-o=yaml")).To(ContainSubstring("kind: QwenWorkspace"))
		Expect(runSuccessfully("list", "-o=name", "-l=team=other")).To(BeEmpty())
	})
})

var _ = Describe("suspend and resume", func() {
	It("set the spec, and wait for the operator to act on it", func() {
		createRunningWorkspace("")
		suspend := startCommand("suspend", "shop")
		Eventually(suspend.err).Should(gbytes.Say("waiting for the operator"))
		Expect(getWorkspace().Spec.Suspended).To(BeTrue())
		setPhase(v1alpha1.PhaseSuspended, v1alpha1.ReasonSuspended, "")
		Expect(suspend.expectExit(0)).To(HaveSuffix("/shop suspended\n"))

		resume := startCommand("resume", "shop")
		Eventually(resume.err).Should(gbytes.Say("waiting for the operator"))
		Expect(getWorkspace().Spec.Suspended).To(BeFalse())
		setPhase(v1alpha1.PhaseRunning, v1alpha1.ReasonRunning, "")
		Expect(resume.expectExit(0)).To(HaveSuffix("/shop resumed\n"))
	})
})

var _ = Describe("token", func() {
	It("prints a new token only once the daemon accepts it", func() {
		hashFile := createTempFile(bearer.HashToken(testdaemon.Token))
		daemon := testdaemon.Start(GinkgoTB(), testdaemon.Options{Flags: []string{"--token-hash-file", hashFile}, Env: []string{"QWEN_SERVER_TOKEN="}})
		createRunningWorkspace(daemon.URL)
		getCurrentToken := func() string { return strings.TrimSpace(runSuccessfully("token", "shop")) }
		Expect(runSuccessfully("token", "shop")).To(Equal(testdaemon.Token + "\n"))

		rotate := startCommand("token", "shop", "--rotate")
		Eventually(getCurrentToken).ShouldNot(Equal(testdaemon.Token))
		Expect(len(getCurrentToken())).To(BeNumerically(">=", v1alpha1.MinTokenLength))
		Consistently(rotate.status, 500*time.Millisecond).ShouldNot(Receive())
		Expect(os.WriteFile(hashFile, []byte(bearer.HashToken(getCurrentToken())), 0o600)).To(Succeed())
		Expect(rotate.expectExit(0)).To(Equal(getCurrentToken() + "\n"))
	})

	It("does not rotate a user-managed Secret", func(ctx context.Context) {
		createRunningWorkspace("")
		ws := getWorkspace()
		ws.Spec.Auth.TokenSecretRef = &v1alpha1.SecretKeyRef{Name: "shop-token"}
		Expect(api.Update(ctx, ws)).To(Succeed())
		startCommand("token", "shop", "--rotate").expectError(`user-managed Secret "shop-token"`, "change the token there")
		Expect(runSuccessfully("token", "shop")).To(Equal(testdaemon.Token + "\n"))
	})
})

var _ = Describe("a sleeping workspace with a host", func() {
	It("receives the request that wakes it, even while its certificate's Secret is missing", func() {
		createRunningWorkspace(testdaemon.Start(GinkgoTB(), testdaemon.Options{}).URL)
		setPhase(v1alpha1.PhaseSleeping, v1alpha1.ReasonSecretMissing, "")
		Expect(runSuccessfully("prompt", "shop", "hello")).To(Equal("echo: hello\n"))
	})
})

var _ = Describe("a sleeping workspace with no host", func() {
	BeforeEach(func() {
		createRunningWorkspace("")
		setPhase(v1alpha1.PhaseSleeping, v1alpha1.ReasonSleeping, "")
	})

	It("is woken by annotation", func() {
		open := startCommand("open", "shop", "--print")
		Eventually(func() map[string]string { return getWorkspace().Annotations }).Should(HaveKey(v1alpha1.AnnotationWake))
		setPhase(v1alpha1.PhaseWaking, v1alpha1.ReasonWaking, "")
		Eventually(open.err).Should(gbytes.Say("shop: Waking"))
		Expect(open.out.Contents()).To(BeEmpty())
		setPhase(v1alpha1.PhaseRunning, v1alpha1.ReasonRunning, "")
		Eventually(open.out).Should(gbytes.Say(`http://127.0.0.1:\d+/#token=` + testdaemon.Token))
		open.interrupt()
		open.expectExit(0)
	})

	It("is not woken by passive commands", func() {
		runSuccessfully("token", "shop", "--rotate")
		runSuccessfully("__complete", "attach", "shop", "")
		runSuccessfully("editor", "zed", "shop")
		Expect(getWorkspace().Annotations).To(BeEmpty())
	})
})

var _ = Describe("editor", func() {
	It("pins the kubeconfig, the context and the namespace, and forwards flags", func() {
		createRunningWorkspace("")
		var settings struct {
			Servers map[string]struct {
				Command string
				Args    []string
				Env     map[string]string
			} `json:"agent_servers"`
		}
		Expect(json.Unmarshal([]byte(runSuccessfully("editor", "zed", "shop", "--local-files", "--ca-file=ca.pem")), &settings)).To(Succeed())
		agent := settings.Servers["qwen-shop"]
		Expect(agent.Command).To(And(HavePrefix("/"), BeARegularFile()))
		Expect(agent.Args).To(ConsistOf("connect", "shop", "--context=envtest", "--namespace="+namespace, "--local-files=true", MatchRegexp("^--ca-file=/.*/ca.pem$")))
		Expect(agent.Env).To(Equal(map[string]string{"KUBECONFIG": os.Getenv("KUBECONFIG")}))
	})
})

var _ = Describe("the command line", func() {
	runPlugin := func(args ...string) string {
		GinkgoHelper()
		streams, _, out, _ := genericiooptions.NewTestIOStreams()
		Expect(plugin.Run(context.Background(), args, streams)).To(BeZero())
		return out.String()
	}

	It("prints its version, and an example for each command", func() {
		Expect(runPlugin("kubectl-qwen", "--version")).To(Equal("kubectl qwen version " + version.Version + "\n"))
		for command := range strings.FieldsSeq("create list suspend resume token prompt sessions attach open editor connect diff pull shell") {
			Expect(runPlugin("kubectl-qwen", command, "--help")).To(MatchRegexp(`(?s)Examples:\n.*kubectl qwen ` + command))
		}
	})

	It("completes names when run as kubectl_complete-qwen", func() {
		createRunningWorkspace("")
		Expect(runPlugin("/usr/bin/kubectl_complete-qwen", "diff", "-n", namespace, "sh")).To(Equal("shop\n:4\n"))
		Expect(runPlugin("kubectl_complete-qwen", "editor", "zed", "-n", namespace, "")).To(Equal("shop\n:4\n"))
		Expect(runPlugin("kubectl_complete-qwen", "list", "-n", namespace)).To(Equal(namespace + "\n:4\n"))
	})
})
