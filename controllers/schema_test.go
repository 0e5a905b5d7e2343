package controllers_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

var _ = Describe("The schema", func() {
	DescribeTable("rejects", func(spec, expectedMessage string) {
		Expect(submitWorkspace("shop", spec)).To(MatchError(ContainSubstring(expectedMessage)))
	},
		func(spec, _ string) string { return spec },
		Entry(nil, "expose: {host: a.test}", "a host needs tlsSecretName"),
		Entry(nil, "expose: {tls: None, tlsSecretName: a}", "not both"),
		Entry(nil, "expose: {gateway: {name: g}, ingressClassName: a}", "not both"),
		Entry(nil, "expose: {gateway: {name: g}, tlsSecretName: a}", "its own certificates"),
		Entry(nil, `expose: {host: "https://a.test", tls: None}`, "lowercase DNS name"),
		Entry(nil, `expose: {host: "*.a.test", tls: None}`, "lowercase DNS name"),
		Entry(nil, "expose: {host: 10.0.0.1, tls: None}", "lowercase DNS name"),
		Entry(nil, "expose: {idleTimeout: 1s}", "between 3s and 24h"),
		Entry(nil, "sleepAfter: 1d", "must be 0 or a duration"),
		Entry(nil, "sleepAfter: 30", "must be 0 or a duration"),
		Entry(nil, "sleepAfter: -1h", "must be 0 or a duration"),
		Entry(nil, "sleepAfter: 99999999999h", "must be 0 or a duration"),
		Entry(nil, "model: {name: m}", "baseURL"),
		Entry(nil, "model: {name: m, baseURL: api.test/v1}", "http or https URL"),
		Entry(nil, `model: {name: m, baseURL: "https://me:key@api.test/v1"}`, "no credentials"),
		Entry(nil, "model: {apiKeySecretRef: {name: key}}", "name and baseURL are both required"),
		Entry(nil, `model: {name: m, baseURL: "https://api.test", protocol: openai}`, `supported values: "OpenAI"`),
		Entry(nil, `model: {name: m, baseURL: "https://api.test", contextWindow: 128}`, "greater than or equal to 1024"),
		Entry(nil, `git: {url: "https://git.test/r", pushBranches: [main]}`, "pushBranches needs secretRef"),
		Entry(nil, `git: {url: "https://git.test/r", secretRef: {name: git}, pushBranches: ["a b"]}`, "git.pushBranches[0]"),
		Entry(nil, `git: {url: "https://git.test/r", secretRef: {name: git}, pushBranches: [""]}`, "git.pushBranches[0]"),
		Entry(nil, "setup: {timeout: 30}", "must be 0 or a duration"),
		Entry(nil, "sessions: {turnIdleTimeout: 1d}", "must be 0 or a duration"),
		Entry(nil, `network: {proxy: {url: "proxy.test:3128"}}`, "http or https URL"),
		Entry(nil, `network: {proxy: {url: "http://me:pw@proxy.test"}}`, "no credentials"),
		Entry(nil, `network: {proxy: {url: "http://proxy.test/proxy.pac"}}`, "no path"),
		Entry(nil, `network: {proxy: {url: "http://proxy.test", noProxy: ["a.test,b.test"]}}`, "noProxy[0]"),
		Entry(nil, "network: {proxy: {noProxy: [a.test]}}", "noProxy needs url"),
		Entry(nil, "network: {caBundleRef: {key: ca.crt}}", "caBundleRef.name"),
		Entry(nil, `git: {url: "https://me:pw@git.test/r"}`, "no password"),
		Entry(nil, `git: {url: "https://me@corp.test:pw@git.test/r"}`, "no password"),
		Entry(nil, `git: {url: "--upload-pack=x"}`, "must be an https://"),
		Entry(nil, `git: {url: "ext::sh"}`, "must be an https://"),
		Entry(nil, `git: {url: "https://git.test/r", ref: "--x"}`, "git.ref"),
		Entry(nil, `git: {url: "https://git.test/r", allowPush: true}`, "allowPush needs secretRef"),
		Entry(nil, "git: {ref: main}", "ref needs url"),
		Entry(nil, "storage: {size: 10}", "specify a unit"),
		Entry(nil, "storage: {size: 500m}", "specify a unit"),
		Entry(nil, "storage: {existingClaim: a, whenDeleted: Delete}", "never resized or deleted"),
		Entry(nil, "agent: {approvalMode: always}", "Unsupported value"),
		Entry(nil, "agent: {env: [{name: QWEN_SERVER_TOKEN, value: x}]}", "belong to the daemon"),
		Entry(nil, "auth: {tokenSecretRef: {name: My_Secret}}", "tokenSecretRef.name"),
	)

	It("rejects a name that cannot be a Service's", func() {
		for _, name := range []string{"1st", "a.b", strings.Repeat("n", 64)} {
			Expect(submitWorkspace(name, "")).To(MatchError(ContainSubstring("also names a Service")))
		}
	})

	It("accepts the empty values that decline a default", func() {
		setSecret("git", "token", "secret")
		createWorkspace("shop", `model: {}, network: {proxy: {}}, git: {url: "https://git.test/r", secretRef: {name: git}, pushBranches: []}`)
		Expect(waitForObject[corev1.Pod]("shop").Spec.Containers[0].Args).NotTo(ContainElement(HavePrefix("--model=")))
		Expect(getObject[v1alpha1.QwenWorkspace]("shop").Spec.Git.PushBranches).To(And(BeEmpty(), Not(BeNil())))
	})

	It("accepts 0 as a duration, quoted or not", func() {
		createWorkspace("shop", `sleepAfter: 0, sessions: {grace: "0", permissionTimeout: 1h30m}`)
		Expect(waitForObject[corev1.Pod]("shop").Spec.Containers[0].Args).To(ContainElements("--session-grace=0s", "--permission-timeout=1h30m0s"))
	})
})
