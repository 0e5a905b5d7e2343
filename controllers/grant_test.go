package controllers_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
)

func beForbidden(expectedMessage string) OmegaMatcher {
	return And(Satisfy(apierrors.IsForbidden), MatchError(ContainSubstring(expectedMessage)))
}

func expectUnauthorized(token string) {
	GinkgoHelper()
	Eventually(func() httpResult { return <-sendRequest(token, "/") }).Should(HaveField("Status", http.StatusUnauthorized))
}

func expectServed(token string, d *fakeDaemon) {
	GinkgoHelper()
	Eventually(func() httpResult { return <-sendRequest(token, "/") }).Should(Equal(httpResult{http.StatusOK, string(d.pod.UID)}))
}

var _ = Describe("A grant", func() {
	BeforeEach(func() {
		installPolicy()
		DeferCleanup(admin.DeleteAllOf, ctx, &v1alpha1.QwenAccessGrant{}, client.InNamespace(namespace))
	})

	DescribeTable("is admitted only as the requester, is delivered without a new pod, and ends with the RoleBinding of", func(newUser func() *testUser) {
		d, user := startWorkspace("shop", ""), newUser()
		binding := user.bindRole(viewerRole)
		for expectedMessage, forge := range map[string]func(*v1alpha1.QwenAccessGrantSpec){
			"spec.user must be":                   func(spec *v1alpha1.QwenAccessGrantSpec) { spec.User = "victim" },
			"spec.groups must contain only":       func(spec *v1alpha1.QwenAccessGrantSpec) { spec.Groups[0] = "system:masters" },
			"developer requires the verb develop": func(spec *v1alpha1.QwenAccessGrantSpec) { spec.Role = v1alpha1.GrantRoleDeveloper },
		} {
			forged := user.buildGrant(v1alpha1.GrantRoleViewer)
			forge(&forged.Spec)
			Expect(user.Create(ctx, forged.QwenAccessGrant)).To(beForbidden(expectedMessage))
		}

		g := user.logIn(v1alpha1.GrantRoleViewer)
		Expect(g.OwnerReferences).To(ConsistOf(HaveField("UID", g.Spec.WorkspaceUID)))
		Expect(g.Status.ExpiresAt.Sub(g.CreationTimestamp.Time)).To(Equal(12 * time.Hour))
		Eventually(listDeliveredGrants).Should(ConsistOf(And(
			HaveField("ID", string(g.UID)), HaveField("User", user.Username), HaveField("Role", BeEquivalentTo("viewer")),
			HaveField("TokenSHA256", g.Spec.TokenSHA256), HaveField("ExpiresAt", BeTemporally("==", g.Status.ExpiresAt.Time)))))
		expectServed(g.getToken(), d)

		Expect(admin.Delete(ctx, binding)).To(Succeed())
		Eventually(listGrants).Should(BeEmpty())
		Eventually(listDeliveredGrants).Should(BeEmpty())
		expectUnauthorized(g.getToken())
		expectPodKept(d.pod)
	},
		Entry("a user with a client certificate", func() *testUser { return newCertificateUser("alice") }),
		Entry("an impersonated user with many groups", func() *testUser {
			var groups []string
			for index := range 1000 {
				groups = append(groups, fmt.Sprintf("oidc:team-%d", index))
			}
			return newImpersonatedUser("oidc:zoë@example.test", groups...)
		}),
		Entry("a user with a bearer token", func() *testUser { return newTokenUser("robot") }),
	)

	It("cannot be changed, accepted or kept by its user, nor deleted by another", func() {
		startWorkspace("shop", "")
		alice, bob := newImpersonatedUser("alice"), newImpersonatedUser("bob")
		alice.bindRole(viewerRole)
		bob.bindRole(developerRole)
		g := alice.logIn(v1alpha1.GrantRoleViewer)
		Expect(applyMergePatch(g.DeepCopy(), "spec: {role: developer}")).To(MatchError(ContainSubstring("spec is immutable")))
		Expect(alice.Status().Update(ctx, g.DeepCopy())).To(beForbidden("cannot update"))
		blocking := alice.buildGrant(v1alpha1.GrantRoleViewer)
		blocking.Finalizers = []string{"example.test/keep"}
		Expect(alice.Create(ctx, blocking.QwenAccessGrant)).To(MatchError(ContainSubstring("finalizers must be empty")))
		Expect(bob.isAllowed("patch", "qwenworkspaces")).To(BeFalse())

		Expect(bob.Delete(ctx, g.QwenAccessGrant)).To(beForbidden("requires the verb deletecollection"))
		bob.bindRole("qwenaccessgrant-admin")
		for _, deleter := range []*testUser{alice, bob, newImpersonatedUser("system:serviceaccount:kube-system:generic-garbage-collector")} {
			Expect(deleter.Delete(ctx, g.QwenAccessGrant, client.DryRunAll)).To(Succeed(), deleter.Username)
		}
	})

	It("lasts 30 days at most, and is deleted at its expiry", func() {
		startWorkspace("shop", "")
		alice := newImpersonatedUser("alice")
		alice.bindRole(developerRole)
		buildGrant := func(ttl time.Duration) testGrant {
			g := alice.buildGrant(v1alpha1.GrantRoleDeveloper)
			g.Spec.ExpiresAt = new(metav1.NewTime(time.Now().Add(ttl)))
			return g
		}
		Expect(alice.Create(ctx, buildGrant(721*time.Hour).QwenAccessGrant)).To(MatchError(ContainSubstring("at most 30 days")))
		longest := alice.submitGrant(buildGrant(720*time.Hour + time.Minute))
		Expect(longest.Status.ExpiresAt.Sub(longest.CreationTimestamp.Time)).To(Equal(720 * time.Hour))
		Expect(alice.submitGrant(buildGrant(-time.Minute)).Status).To(haveCondition("Accepted", "False", "InvalidSpec", "in the past"))

		short := alice.submitGrant(buildGrant(5 * time.Second))
		Expect(short.Status).To(haveCondition("Accepted", "True", "Accepted"))
		pollObject[v1alpha1.QwenAccessGrant](short.Name).Should(BeNil())
		Expect(time.Now()).To(BeTemporally(">=", short.Status.ExpiresAt.Time))
		Eventually(listDeliveredGrants).Should(ConsistOf(HaveField("ID", string(longest.UID))))
	})

	It("is revoked in an evicted pod, whose files the kubelet does not update", func() {
		d := startWorkspace("shop", "")
		alice := newImpersonatedUser("alice")
		alice.bindRole(developerRole)
		retained, revoked := alice.logIn(v1alpha1.GrantRoleViewer), alice.logIn(v1alpha1.GrantRoleDeveloper)
		d.evictPod()
		Expect(alice.Delete(ctx, revoked.QwenAccessGrant)).To(Succeed())
		Eventually(d.getRetainedCredentials).Should(Equal(wire.RetainedCredentials{
			TokenSHA256: d.pod.Annotations[v1alpha1.AnnotationTokenHash], GrantIDs: []string{string(retained.UID)},
		}))
		d.finishTerminating()
	})

	It("wakes a sleeping workspace, whose new pod starts with it", func() {
		startSleepingWorkspace("shop")
		alice := newImpersonatedUser("alice")
		alice.bindRole(viewerRole)
		g := alice.logIn(v1alpha1.GrantRoleViewer)
		Eventually(func() httpResult { return <-sendRequest(g.getToken(), "/", "X-Qwen-Presence", "passive") }).Should(HaveField("Body", ContainSubstring("asleep")))
		Expect(getObject[corev1.Pod]("shop")).To(BeNil())

		before, response := len(listWrites()), sendRequest(g.getToken(), "/")
		d := runPod("shop")
		Eventually(response).Should(receiveResponseFrom(d))
		Expect(listDeliveredGrants()).To(ConsistOf(HaveField("ID", string(g.UID))))
		Expect(listWrites()[before:]).NotTo(ContainElement("PATCH pods/shop"))
	})

	It("opens nothing with a copied hash, at another workspace's host, or in a new workspace of the same name", func() {
		d := startWorkspace("shop", "")
		startWorkspace("other", "")
		alice, mallory := newImpersonatedUser("alice"), newImpersonatedUser("mallory")
		alice.bindRole(developerRole)
		mallory.bindRole(viewerRole)
		g := alice.logIn(v1alpha1.GrantRoleDeveloper)
		copied := mallory.buildGrant(v1alpha1.GrantRoleViewer)
		copied.Spec.TokenSHA256 = g.Spec.TokenSHA256
		mallory.submitGrant(copied)
		expectServed(g.getToken(), d)
		for _, uid := range []string{string(g.UID), string(copied.UID)} {
			expectUnauthorized(access.FormatToken(uid, copied.secret))
			expectUnauthorized(access.FormatToken(uid, g.Spec.TokenSHA256))
		}
		request, err := http.NewRequest(http.MethodGet, currentOperator.activatorURL+"/sessions", nil)
		Expect(err).NotTo(HaveOccurred())
		request.Host, request.Header["Authorization"] = "other."+namespace+".svc", []string{"Bearer " + g.getToken()}
		Expect(http.DefaultClient.Do(request)).To(HaveHTTPStatus(http.StatusUnauthorized))

		By("recreating the workspace while no operator or garbage collector runs")
		currentOperator.stop()
		Expect(applyMergePatch(g.DeepCopy(), "metadata: {finalizers: [example.test/keep]}")).To(Succeed())
		DeferCleanup(applyMergePatch, g.DeepCopy(), "metadata: {finalizers: null}")
		late := alice.buildGrant(v1alpha1.GrantRoleDeveloper)
		deleteObject[v1alpha1.QwenWorkspace]("shop")
		deleteObject[corev1.Pod]("shop")
		deleteObject[corev1.Service]("shop")
		deleteObject[corev1.Secret]("shop-token")
		createWorkspace("shop", "")
		restartOperator(func(*workspace.Options) {})
		Expect(runPod("shop").pod).To(haveAnnotation(v1alpha1.AnnotationGrants, ""))
		expectUnauthorized(g.getToken())
		pollObject[v1alpha1.QwenAccessGrant](copied.Name).Should(BeNil())
		Expect(alice.submitGrant(late).Status).To(haveCondition("Accepted", "False", "WorkspaceMissing"))
		Expect(listDeliveredGrants()).To(BeEmpty())
	})

	It("is rejected and deleted without the policy, while earlier grants stay valid", func() {
		d, alice := startWorkspace("shop", ""), newImpersonatedUser("alice")
		alice.bindRole(developerRole)
		earlier := alice.logIn(v1alpha1.GrantRoleDeveloper)
		failureCount := readMetric(metrics.Registry, "qwen_grant_policy_check_failures_total")
		removePolicy()
		By("the periodic check")
		Eventually(func() float64 { return readMetric(metrics.Registry, "qwen_grant_policy_check_failures_total") }).Should(BeNumerically(">", failureCount))

		mallory := newImpersonatedUser("mallory")
		mallory.bindRole(viewerRole)
		forged := alice.buildGrant(v1alpha1.GrantRoleDeveloper)
		forged.Status = *earlier.Status.DeepCopy()
		Expect(mallory.submitGrant(forged).Status).To(haveCondition("Accepted", "False", "PolicyNotEnforced", "ValidatingAdmissionPolicy", "was admitted"))
		Expect(waitForWarning("PolicyNotEnforced")).To(ContainSubstring(forged.Name))
		expectUnauthorized(forged.getToken())
		expectServed(earlier.getToken(), d)

		installPolicy()
		later := alice.logIn(v1alpha1.GrantRoleDeveloper)
		Eventually(listDeliveredGrants).Should(ConsistOf(HaveField("ID", string(earlier.UID)), HaveField("ID", string(later.UID))))
		pollObject[v1alpha1.QwenAccessGrant](forged.Name).Should(BeNil())
	})

	It("is rejected if the daemon could not load it, or its groups lack the verb", func() {
		startWorkspace("shop", "")
		reserved := newImpersonatedUser("token", "team")
		reserved.bindRole(viewerRole)
		Expect(reserved.submitGrant(reserved.buildGrant(v1alpha1.GrantRoleViewer)).Status).To(haveCondition("Accepted", "False", "InvalidSpec", "reserved"))
		alice := newImpersonatedUser("alice", "team")
		withoutGroups := alice.buildGrant(v1alpha1.GrantRoleViewer)
		withoutGroups.Spec.Groups = nil
		Expect(alice.submitGrant(withoutGroups).Status).To(haveCondition("Accepted", "False", "Forbidden", "verb view"))
	})

	It("is rejected beyond the limits, and the most that are accepted fit in the pod", func() {
		startWorkspace("shop", "")
		newImpersonatedUser("first", "team").bindRole(viewerRole)
		countReasons := func() (map[string]int, error) {
			grants, err := listGrants()
			counts := map[string]int{}
			for _, g := range grants {
				if accepted := g.GetAcceptedCondition(); accepted != nil {
					counts[accepted.Reason]++
				}
			}
			return counts, err
		}
		for index := range v1alpha1.MaxGrantsPerWorkspace / v1alpha1.MaxGrantsPerUser {
			user := newImpersonatedUser(fmt.Sprint(index, strings.Repeat("u", 511)), "team")
			g := user.buildGrant(v1alpha1.GrantRoleViewer)
			g.Spec.SharedWith = strings.Repeat("𝔵", 64)
			for range v1alpha1.MaxGrantsPerUser {
				Expect(user.Create(ctx, g.DeepCopy())).To(Succeed())
			}
			Eventually(countReasons, time.Minute, 200*time.Millisecond).Should(HaveKeyWithValue("Accepted", (index+1)*v1alpha1.MaxGrantsPerUser))
			if index == 0 {
				Expect(user.submitGrant(g).Status).To(haveCondition("Accepted", "False", "UserLimitExceeded", "20 grants"))
			}
		}
		last := newImpersonatedUser("last", "team")
		Expect(last.submitGrant(last.buildGrant(v1alpha1.GrantRoleViewer)).Status).To(haveCondition("Accepted", "False", "WorkspaceLimitExceeded", "200 grants"))
		Eventually(listDeliveredGrants).Should(HaveLen(v1alpha1.MaxGrantsPerWorkspace))
	})

	It("waits for the replacement of a pod of the first release, which the status reports", func() {
		d, alice := startWorkspace("shop", ""), newImpersonatedUser("alice")
		pollStatus("shop").Should(HaveField("GrantsSupported", true))
		alice.bindRole(viewerRole)
		d.setTurns(1)
		Expect(applyMergePatch(d.pod.DeepCopy(), "metadata: {annotations: {qwenworkspace.dev/grants: null, qwenworkspace.dev/revision: first-release}}")).To(Succeed())
		g := alice.logIn(v1alpha1.GrantRoleViewer)
		pollStatus("shop").Should(And(HaveField("GrantsSupported", false), haveCondition("UpToDate", "False", "WaitingForTurn")))
		Expect(listDeliveredGrants()).To(BeEmpty())

		d.setTurns(0)
		d.runReplacementPod()
		pollStatus("shop").Should(HaveField("GrantsSupported", true))
		Expect(listDeliveredGrants()).To(ConsistOf(HaveField("ID", string(g.UID))))
	})

	It("is accepted and revoked by an operator that has only a Role", func() {
		createObjects(renderChart("scoped", "--set=crds.install=false,rbac.userRoles=false,watchNamespaces={"+namespace+"}"))
		currentOperator.stop()
		DeferCleanup(restoreOperator)
		currentOperator = startOperator("scoped-qwen-operator", func(o *workspace.Options) { o.Namespaces, o.Role.Kind = []string{namespace}, "Role" })
		d, alice := startWorkspace("shop", ""), newImpersonatedUser("alice")
		binding := alice.bindRole(developerRole)
		expectServed(alice.logIn(v1alpha1.GrantRoleDeveloper).getToken(), d)
		Expect(admin.Delete(ctx, binding)).To(Succeed())
		Eventually(listGrants).Should(BeEmpty())
	})

	It("has the same policy in the kustomize manifests as in the chart", func() {
		chart, kustomized := renderChart("qwen-operator"), renderKustomization("../config/default")
		for _, kind := range []string{"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"} {
			Expect(filterByKind(kind, kustomized)).To(ConsistOf(HaveField("Object", HaveKeyWithValue("spec", filterByKind(kind, chart)[0].Object["spec"]))))
		}
	})
})
