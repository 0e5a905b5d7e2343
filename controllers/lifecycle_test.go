package controllers_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
)

var _ = Describe("A workspace", func() {
	It("becomes ready in seven writes, unexposed and with no service account token", func() {
		createWorkspace("shop", "")
		pollStatus("shop").Should(haveCondition("Reconciling", "True", "Starting"))
		pod := runPod("shop").pod

		pollStatus("shop").Should(And(beReconciled(), HaveField("Conditions", HaveLen(2)),
			HaveField("URL", "http://shop."+namespace+".svc:4170"), HaveField("TokenSecretName", "shop-token")))
		Expect(pod.Spec.AutomountServiceAccountToken).To(HaveValue(BeFalse()))
		Consistently(listWrites).Should(Equal([]string{
			"POST secrets", "POST persistentvolumeclaims", "POST networkpolicies", "POST services", "POST pods",
			"PATCH qwenworkspaces/shop/status", "PATCH qwenworkspaces/shop/status",
		}))
	})

	It("causes no write in a steady state, even after an operator restart", func() {
		setSecret("model", "apiKey", "k")
		setSecret("tls", "tls.crt", "c")
		startWorkspace("shop", `model: {name: m, baseURL: "http://10.1.2.3:8000/v1", apiKeySecretRef: {name: model}},
			git: {url: "https://example.com/r.git"}, expose: {tlsSecretName: tls}, storage: {whenDeleted: Delete},
			agent: {settings: {b: 1, a: {z: 2.5}}}, network: {egress: [{ports: [{port: 5432}]}]},
			podTemplate: {spec: {containers: [{name: workspace, stdin: true}]}}`)
		pollStatus("shop").Should(beReconciled())

		restartOperator(func(*workspace.Options) {})
		createWorkspace("marker", "")
		pollStatus("marker").Should(havePhase(v1alpha1.PhaseStarting))
		annotateWorkspace("shop", "example.com/trigger", "1")
		Consistently(listWrites).Should(HaveLen(6), "only the writes for workspace marker")
	})

	It("restores each child that is deleted or modified", func() {
		d := startWorkspace("shop", "expose: {tls: None}")
		service, ingress, policy := waitForObject[corev1.Service]("shop"), waitForObject[networkingv1.Ingress]("shop"), waitForObject[networkingv1.NetworkPolicy]("shop")
		for _, child := range []client.Object{service, ingress, policy, d.pod} {
			Expect(admin.Delete(ctx, child)).To(Succeed())
		}
		pollObject[corev1.Service]("shop").Should(beReplacementOf(service))
		pollObject[networkingv1.Ingress]("shop").Should(beReplacementOf(ingress))
		pollObject[networkingv1.NetworkPolicy]("shop").Should(beReplacementOf(policy))
		Expect(d.runReplacementPod().pod.Spec.Volumes).To(Equal(d.pod.Spec.Volumes))

		By("removing the label that the cache selects by")
		Expect(applyMergePatch(policy, `{metadata: {labels: null}, spec: {egress: [{}]}}`)).To(Succeed())
		pollObject[networkingv1.NetworkPolicy]("shop").Should(HaveField("Spec.Egress", HaveLen(2)))
		pollStatus("shop").Should(beReconciled())
	})

	It("retains its claim when deleted, for the next workspace of the same name", func() {
		startWorkspace("shop", "")
		first, claim := waitForObject[v1alpha1.QwenWorkspace]("shop"), waitForObject[corev1.PersistentVolumeClaim]("shop")
		Expect(claim.OwnerReferences).To(BeEmpty())
		Expect(first.Finalizers).To(BeEmpty())
		deleteObject[v1alpha1.QwenWorkspace]("shop")

		createWorkspace("shop", "")
		pollStatus("shop").Should(haveCondition("Reconciling", "True", "AwaitingCleanup"))
		By("simulating garbage collection")
		for _, child := range []client.Object{
			waitForObject[corev1.Secret]("shop-token"), waitForObject[corev1.Service]("shop"), waitForObject[corev1.Pod]("shop"),
		} {
			Expect(metav1.IsControlledBy(child, first)).To(BeTrue())
			Expect(admin.Delete(ctx, child)).To(Succeed())
		}
		runPod("shop")
		pollStatus("shop").Should(beReconciled())
		Expect(getObject[corev1.PersistentVolumeClaim]("shop").UID).To(Equal(claim.UID))
	})

	It("reports no failure while its namespace is being deleted", func() {
		startWorkspace("shop", "")
		Expect(admin.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})).To(Succeed())
		Eventually(func() error { return admin.Create(ctx, newClaim("probe"), client.DryRunAll) }).Should(MatchError(ContainSubstring("being terminated")))
		before := len(listWrites())
		deleteObject[corev1.Service]("shop")
		Eventually(listWrites).Should(HaveLen(before + 1))
		expectNoMoreWrites()
		Expect(getStatus("shop")).To(beReconciled())
	})

	It("works with the longest name accepted", func() {
		name := strings.Repeat("n", 63)
		startWorkspace(name, "expose: {tls: None}, suspended: false")
		pollStatus(name).Should(beReconciled())
		patchSpec(name, "suspended: true")
		pollStatus(name).Should(haveCondition("Ready", "False", "Suspended"))
	})

	DescribeTable("never adopts an object of another owner", func(foreign func() client.Object) {
		object := foreign()
		Expect(admin.Create(ctx, object)).To(Succeed())
		version := object.GetResourceVersion()
		createWorkspace("shop", "")
		pollStatus("shop").Should(beStalled("NameConflict", object.GetName()))
		Expect(admin.Get(ctx, client.ObjectKeyFromObject(object), object)).To(Succeed())
		Expect(object.GetResourceVersion()).To(Equal(version))
	},
		Entry("a Secret", func() client.Object { return &corev1.Secret{ObjectMeta: newObjectMeta("shop-token")} }),
		Entry("a claim", func() client.Object { return newClaim("shop") }),
		Entry("a Service", func() client.Object {
			return &corev1.Service{ObjectMeta: newObjectMeta("shop"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
		}),
		Entry("a NetworkPolicy that has our label", func() client.Object {
			policy := &networkingv1.NetworkPolicy{ObjectMeta: newObjectMeta("shop")}
			policy.Labels = map[string]string{v1alpha1.LabelWorkspace: "shop"}
			return policy
		}),
	)

	It("keeps unrelated objects and the data of Secrets out of the cache", func() {
		secret := &corev1.Secret{ObjectMeta: newObjectMeta("other"), StringData: map[string]string{"k": "confidential"}}
		secret.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "confidential"}
		Expect(admin.Create(ctx, secret)).To(Succeed())
		Expect(admin.Create(ctx, newClaim("other"))).To(Succeed())
		startWorkspace("shop", "")

		cached := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
		Expect(currentOperator.cache.Get(ctx, client.ObjectKeyFromObject(secret), cached)).To(Succeed())
		Expect(cached.Annotations).To(BeEmpty())
		Expect(cached.ManagedFields).To(BeEmpty())
		var claims corev1.PersistentVolumeClaimList
		Expect(currentOperator.cache.List(ctx, &claims, client.InNamespace(namespace))).To(Succeed())
		Expect(claims.Items).To(ConsistOf(HaveField("Name", "shop")))
	})
})
