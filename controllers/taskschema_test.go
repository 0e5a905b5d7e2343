package controllers_test

import (
	"fmt"
	"os/exec"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

var _ = Describe("The schema of a template", func() {
	DescribeTable("rejects", func(spec, expectedMessage string) {
		Expect(submitObject(v1alpha1.TemplateKind, "standard", spec)).To(MatchError(ContainSubstring(expectedMessage)))
	},
		func(spec, _ string) string { return spec },
		Entry(nil, "templateRef: {name: other}", "another template"),
		Entry(nil, "expose: {host: a.test, tls: None}", "specific to one workspace"),
		Entry(nil, "storage: {existingClaim: a}", "specific to one workspace"),
		Entry(nil, "auth: {tokenSecretRef: {name: a}}", "specific to one workspace"),
		Entry(nil, "suspended: true", "specific to one workspace"),
		Entry(nil, "model: {name: m}", "name and baseURL are both required"),
		Entry(nil, "git: {secretRef: {name: git}}", "needs url or allowedURLPrefixes"),
		Entry(nil, `git: {allowedURLPrefixes: ["https://git.test/"]}`, "allowedURLPrefixes needs secretRef"),
		Entry(nil, `git: {secretRef: {name: git}, allowedURLPrefixes: [""]}`, "allowedURLPrefixes[0]"),
		Entry(nil, `git: {secretRef: {name: git}, allowedURLPrefixes: ["https://"]}`, "allowedURLPrefixes[0]"),
		Entry(nil, `git: {secretRef: {name: git}, allowedURLPrefixes: ["git.test/team"]}`, "allowedURLPrefixes[0]"),
		Entry(nil, `git: {secretRef: {name: git}, allowedURLPrefixes: ["https://git.test/team/*"]}`, "allowedURLPrefixes[0]"),
		Entry(nil, `git: {secretRef: {name: git}, allowedURLPrefixes: ["https://me:pw@git.test/"]}`, "allowedURLPrefixes[0]"),
	)

	It("accepts a credential with no URL, which a workspace cannot have", func() {
		const git = `git: {secretRef: {name: git}, allowedURLPrefixes: ["https://git.test", "http://git.test:3000/My%20Team/", "ssh://git@git.test:2222/team", "git@git.test:team/"]}`
		Expect(submitObject(v1alpha1.TemplateKind, "standard", git)).To(Succeed())
		Expect(submitWorkspace("shop", git)).To(MatchError(And(ContainSubstring("only in a template"), ContainSubstring("secretRef needs url"))))
	})
})

var _ = Describe("The schema of a task", func() {
	const validSpec = "prompt: p, workspace: {templateRef: {name: absent}}"

	DescribeTable("rejects", func(spec, expectedMessage string) {
		Expect(submitObject(v1alpha1.TaskKind, "fix", spec)).To(MatchError(ContainSubstring(expectedMessage)))
	},
		func(spec, _ string) string { return spec },
		Entry(nil, "prompt: p", "spec.workspace: Required"),
		Entry(nil, "prompt: p, workspace: {}", "needs a repository"),
		Entry(nil, "prompt: p, workspace: {git: {secretRef: {name: git}}}", "needs a repository"),
		Entry(nil, `prompt: " \n", workspace: {templateRef: {name: absent}}`, "must not be blank"),
		Entry(nil, validSpec+", maxAttempts: 0", "maxAttempts"),
		Entry(nil, validSpec+", timeout: 1d", "must be 0 or a duration"),
	)

	It("agrees with git on branch names", func() {
		for index, branch := range []string{
			"qwen/fix", "a.b", "a@b", "a]b", "größe", "$(id)`id`;'\"", "a./b", "a.locked",
			"-f", "a b", "a\nb", "a\x7fb", "a..b", "a~1", "a^", "a:b", "a?", "qwen/*", "a[b", `a\b`, "a@{1}", "HEAD",
			"/a", "a/", "a//b", ".a", "a/.b", "a.", "a.lock", "a.lock/b",
		} {
			isValid := exec.Command("git", "check-ref-format", "--branch", branch).Run() == nil
			err := submitObject(v1alpha1.TaskKind, fmt.Sprint("fix-", index), fmt.Sprintf("%s, branch: %q", validSpec, branch))
			Expect(err == nil).To(Equal(isValid), "branch %q: %v", branch, err)
		}
	})

	It("sets defaults, and lets only the limits change", func() {
		Expect(submitObject(v1alpha1.TaskKind, "fix", validSpec)).To(Succeed())
		task := getObject[v1alpha1.QwenTask]("fix")
		Expect(task.Spec).To(And(HaveField("MaxAttempts", int32(3)), HaveField("Timeout.Duration", time.Hour)))
		for _, change := range []string{"prompt: other", "check: 'true'", "branch: main", "workspace: {sleepAfter: 1m}"} {
			Expect(applyMergePatch(task, "spec: {"+change+"}")).To(MatchError(ContainSubstring("immutable")), change)
		}
		Expect(applyMergePatch(task, "spec: {maxAttempts: 5, timeout: 2h, ttlAfterFinished: 0}")).To(Succeed())
	})
})
