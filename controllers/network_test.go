package controllers_test

import (
	"context"
	"net"
	"net/netip"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
)

// fakeResolver resolves only proxy.corp.test, so that the suite sends no DNS query.
type fakeResolver struct{}

func (fakeResolver) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if host != "proxy.corp.test" {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	return []netip.Addr{netip.MustParseAddr("10.20.0.2"), netip.MustParseAddr("10.20.0.1")}, nil
}

var _ = Describe("A company network", func() {
	It("has its proxy allowed in the NetworkPolicy by resolved address", func() {
		createWorkspace("shop", `network: {proxy: {url: "http://proxy.corp.test:3128"}}`)
		Expect(waitForObject[networkingv1.NetworkPolicy]("shop").Spec.Egress).To(ContainElement(And(
			HaveField("To", HaveExactElements(HaveField("IPBlock.CIDR", "10.20.0.1/32"), HaveField("IPBlock.CIDR", "10.20.0.2/32"))),
			HaveField("Ports", ConsistOf(HaveField("Port.IntVal", int32(3128)))))))

		By("starting the pod even if the name does not resolve")
		startWorkspace("blog", `network: {proxy: {url: "http://unknown.corp.test:3128"}}`)
	})

	It("needs its CA bundle, and replaces the pod when that key changes", func() {
		createWorkspace("shop", "network: {caBundleRef: {name: corporate-ca}}")
		pollStatus("shop").Should(And(beStalled("ConfigMapMissing", `ConfigMap "corporate-ca"`, "network.caBundleRef"), havePhase(v1alpha1.PhaseFailed)))
		bundle := &corev1.ConfigMap{ObjectMeta: newObjectMeta("corporate-ca"), Data: map[string]string{"ca.pem": "first"}}
		Expect(admin.Create(ctx, bundle)).To(Succeed())
		pollStatus("shop").Should(beStalled("ConfigMapKeyMissing", `"ca.crt"`, `["ca.pem"]`))
		Expect(applyMergePatch(bundle, "data: {ca.crt: first}")).To(Succeed())
		d := runPod("shop")

		Expect(applyMergePatch(bundle, "data: {ca.pem: second}")).To(Succeed())
		expectPodKept(d.pod)
		Expect(applyMergePatch(bundle, "data: {ca.crt: second}")).To(Succeed())
		d = d.runReplacementPod()

		deleteObject[corev1.ConfigMap]("corporate-ca")
		pollStatus("shop").Should(beStalled("ConfigMapMissing"))
		expectPodKept(d.pod)
	})
})

var _ = Describe("OpenShift", func() {
	It("is detected by its API group, and assigns the pod's user ID", func() {
		definition := decodeManifests([]byte(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
			"metadata": {"name": "securitycontextconstraints.security.openshift.io"},
			"spec": {"group": "security.openshift.io", "scope": "Cluster",
				"names": {"kind": "SecurityContextConstraints", "plural": "securitycontextconstraints"},
				"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`))[0]
		listGroups := func() (*metav1.APIGroupList, error) {
			return discovery.NewDiscoveryClientForConfigOrDie(environment.Config).ServerGroups()
		}
		includeOpenShift := HaveField("Groups", ContainElement(HaveField("Name", "security.openshift.io")))
		Expect(admin.Create(ctx, definition)).To(Succeed())
		Eventually(listGroups).Should(includeOpenShift)
		restartOperator(func(*workspace.Options) {})
		DeferCleanup(func() { // Runs before the next operator starts.
			Expect(admin.Delete(ctx, definition)).To(Succeed())
			Eventually(listGroups).ShouldNot(includeOpenShift)
		})

		createWorkspace("shop", "")
		Expect(waitForObject[corev1.Pod]("shop").Spec.SecurityContext).To(And(HaveField("RunAsUser", BeNil()), HaveField("FSGroup", BeNil())))
	})
})
