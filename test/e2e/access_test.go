//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// bindUser binds clusterRole to a group of user, and returns the kubectl flags that impersonate user.
func (w *workspace) bindUser(user, clusterRole string) []string {
	GinkgoHelper()
	runKubectl("-n", w.Namespace, "create", "rolebinding", user, "--clusterrole", clusterRole, "--group", "team-of-"+user)
	flags := []string{"--as", user, "--as-group", "team-of-" + user}
	Eventually(func() error {
		return exec.Command("kubectl", append([]string{"-n", w.Namespace, "get", "qws"}, flags...)...).Run()
	}).Should(Succeed())
	return flags
}

func (w *workspace) listAuditLines() (lines []object) {
	GinkgoHelper()
	for line := range strings.Lines(runKubectl("-n", w.Namespace, "logs", w.Name, "-c", v1alpha1.ContainerName)) {
		if decoded := (object{}); json.Unmarshal([]byte(line), &decoded) == nil && decoded["type"] == "audit" {
			lines = append(lines, decoded)
		}
	}
	return lines
}

func beAuditLine(user, outcome string, action any) OmegaMatcher {
	return And(HaveKeyWithValue("user", user), HaveKeyWithValue("outcome", outcome), HaveKeyWithValue("action", action))
}

var _ = It("Two named users share a workspace, each with a role, until a RoleBinding is deleted", SpecPriority(1), func() {
	GinkgoT().Setenv("KUBECACHEDIR", GinkgoT().TempDir())
	w := startWorkspace()
	// The built-in role has the developer's verbs only through aggregation.
	alice, bob := w.bindUser("alice", "edit"), w.bindUser("bob", "qwenworkspace-session-viewer")
	logIn := func(user []string) api {
		GinkgoHelper()
		start := time.Now()
		daemon := api{url: w.url, token: w.runPlugin("login", append(user, "--print")...)}
		AddReportEntry("From login to a usable grant", time.Since(start).String())
		Expect(daemon.getStatusCode("/identity")).To(Equal(http.StatusOK))
		return daemon
	}
	pod := w.getLivePodUID()
	asAlice, asBob := logIn(alice), logIn(bob)
	Expect(w.getLivePodUID()).To(Equal(pod))

	By("alice prompts, and bob watches but cannot approve")
	session := w.runPlugin("prompt", append(alice, "--detach", "@say started\n@ask")...)
	watch := w.startPlugin("attach", append(bob, "--follow")...)
	Eventually(watch.Out).Should(gbytes.Say("started"))
	requestID := asBob.subscribeToEvents(session, wire.Cursor{}).waitForPermission()
	vote := must(json.Marshal(object{"outcome": object{"outcome": "selected", "optionId": "allow"}}))
	Expect(httpClient.Do(asBob.newRequest(http.MethodPost, "/session/"+session+"/permission/"+requestID, bytes.NewReader(vote)))).
		To(HaveHTTPStatus(http.StatusForbidden))
	asAlice.allowRequest(session, requestID)
	Eventually(watch.Out).Should(gbytes.Say("permission: allow"))
	Eventually(w.listAuditLines).Should(ContainElements(
		And(beAuditLine("alice", "succeeded", "prompt"), HaveKeyWithValue("workspace", w.Namespace+"/"+w.Name)),
		beAuditLine("alice", "succeeded", HavePrefix("vote")), beAuditLine("bob", "denied", HavePrefix("vote"))))

	By("deleting bob's RoleBinding ends his open stream, his token and his link")
	_, linkToken, _ := strings.Cut(w.runPlugin("share", append(bob, "--with=dana")...), "#token=")
	asDana := api{url: w.url, token: linkToken}
	Expect(asDana.getStatusCode("/identity")).To(Equal(http.StatusOK))
	runKubectl("-n", w.Namespace, "delete", "rolebinding", "bob")
	start := time.Now()
	Eventually(asBob.getStatusCode, time.Minute).WithArguments("/identity").Should(Equal(http.StatusUnauthorized))
	AddReportEntry("From the deletion of a RoleBinding to the end of access", time.Since(start).String())
	Eventually(asDana.getStatusCode).WithArguments("/identity").Should(Equal(http.StatusUnauthorized))
	Eventually(watch).Should(gexec.Exit(1))

	By("a grant that is created during sleep wakes the workspace")
	w.patchSpec(withSleepAfter(idleTimeout))
	w.waitUntilAsleep()
	asAlice.token = w.runPlugin("login", append(alice, "--print")...)
	Expect(asBob.getStatusCode("/identity")).To(Equal(http.StatusUnauthorized))
	Expect(w.isAsleep()).To(BeTrue())
	Expect(asAlice.runTurn(session, "@status")).To(ContainSubstring("turns=1"))

	By("the garbage collector, or else the operator, deletes the grants with the workspace")
	Expect(kube.Delete(ctx, w.getObject())).To(Succeed())
	Eventually(func() string { return runKubectl("-n", w.Namespace, "get", "qwenaccessgrants", "-o=name") }).Should(BeEmpty())
})
