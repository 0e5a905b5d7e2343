package controllers_test

import (
	"fmt"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

var _ = Describe("Exposure", func() {
	It("uses a host under the domain, and requires a TLS setting", func() {
		createWorkspace("shop", "expose: {}")
		pollStatus("shop").Should(beStalled("InvalidSpec", "expose.tls"))
		Expect(getObject[networkingv1.Ingress]("shop")).To(BeNil())

		host := "shop-" + namespace + ".ws.test"
		patchSpec("shop", "expose: {tlsSecretName: wildcard}")
		pollStatus("shop").Should(HaveField("URL", "https://"+host))
		Expect(getObject[networkingv1.Ingress]("shop").Spec.TLS).To(ConsistOf(networkingv1.IngressTLS{Hosts: []string{host}, SecretName: "wildcard"}))

		patchSpec("shop", "expose: null")
		pollStatus("shop").Should(HaveField("Host", ""))
		Expect(getObject[networkingv1.Ingress]("shop")).To(BeNil())
	})

	It("is not Ready until its certificate exists, and has the Ingress that an issuer needs", func() {
		createWorkspace("shop", "expose: {tlsSecretName: shop-tls}")
		pollStatus("shop").Should(haveCondition("Ready", "False", "Starting"), "the pod's state comes first")
		d := runPod("shop")
		pollStatus("shop").Should(And(havePhase(v1alpha1.PhaseRunning),
			haveCondition("Ready", "False", "SecretMissing", `"shop-tls"`, "expose.tlsSecretName"), haveCondition("Reconciling", "True", "SecretMissing")))
		waitForObject[networkingv1.Ingress]("shop")

		setSecret("shop-tls", "tls.crt", "certificate")
		pollStatus("shop").Should(beReconciled())

		By("ignoring a certificate that Contour reads from another namespace")
		deleteObject[corev1.Secret]("shop-tls")
		pollStatus("shop").Should(haveCondition("Ready", "False", "SecretMissing"))
		patchSpec("shop", "expose: {annotations: {projectcontour.io/tls-cert-namespace: certificates}}")
		pollStatus("shop").Should(beReconciled())
		expectPodKept(d.pod)
	})

	It("sets the annotations for the class's controller, lets the user override them, and preserves foreign annotations", func() {
		const bodySize, timeout = "nginx.ingress.kubernetes.io/proxy-body-size", "nginx.ingress.kubernetes.io/proxy-read-timeout"
		createWorkspace("shop", fmt.Sprintf(`expose: {tls: External, ingressClassName: public, annotations: {%s: 1m, mine: "1"}}`, bodySize))
		pollObject[networkingv1.Ingress]("shop").Should(And(haveAnnotation(timeout, "3600"), haveAnnotation(bodySize, "1m")))

		Expect(applyMergePatch(waitForObject[networkingv1.Ingress]("shop"), `metadata: {annotations: {theirs: "1"}}`)).To(Succeed())
		patchSpec("shop", "expose: {annotations: null}")
		pollObject[networkingv1.Ingress]("shop").Should(And(haveAnnotation(bodySize, "32m"), haveAnnotation("theirs", "1"), Not(haveAnnotation("mine", "1"))))
	})

	It("adds neither a route nor the activator to a foreign Service of the same name", func() {
		foreign := &corev1.Service{ObjectMeta: newObjectMeta("shop"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}}}
		Expect(admin.Create(ctx, foreign)).To(Succeed())
		startWorkspace("shop", "expose: {tls: None}")
		patchSpec("shop", "suspended: true")
		pollStatus("shop").Should(And(beStalled("NameConflict"), havePhase(v1alpha1.PhaseSuspended)))
		Expect(listWrites()).NotTo(ContainElement(BeElementOf("POST ingresses", "POST endpointslices")))

		deleteObject[corev1.Service]("shop")
		waitForObject[networkingv1.Ingress]("shop")
	})

	It("assigns a host to one workspace, and to the next when the first releases it", func() {
		spec := "expose: {tls: None, host: " + namespace + ".test}"
		createWorkspace("older", "")
		createWorkspace("holder", spec)
		waitForObject[networkingv1.Ingress]("holder")
		patchSpec("older", spec)
		pollStatus("older").Should(beStalled("HostConflict", `"holder"`))
		Expect(getObject[networkingv1.Ingress]("older")).To(BeNil())

		patchSpec("holder", "expose: {host: other-"+namespace+".test}")
		pollStatus("older").Should(HaveField("URL", "http://"+namespace+".test"))
	})

	It("names a host's holder in another namespace only in the operator's log", func() {
		spec, holder := "expose: {tls: None, host: taken.test}", namespace+"/merger"
		createWorkspace("merger", spec)
		waitForObject[networkingv1.Ingress]("merger")

		unnamed := Not(Or(ContainSubstring(namespace), ContainSubstring("merger")))
		namespace = newNamespace()
		createWorkspace("shop", spec)
		pollStatus("shop").Should(And(beStalled("HostConflict", "another namespace"), HaveField("Conditions", HaveEach(HaveField("Message", unnamed)))))
		Expect(waitForWarning("HostConflict")).To(unnamed)
		Expect(string(currentOperator.log.Contents())).To(ContainSubstring("holder=" + holder))
	})

	It("creates one Ingress for a host that many namespaces request concurrently", func() {
		host := namespace + ".test"
		var namespaces []string
		for range 5 {
			namespaces = append(namespaces, newNamespace())
		}
		for _, namespace = range namespaces {
			createWorkspace("shop", "expose: {tls: None, host: "+host+"}")
		}
		var all []string
		for _, namespace = range namespaces {
			pollStatus("shop").Should(havePhase(v1alpha1.PhaseStarting))
			all = append(all, listWrites()...)
		}
		Expect(strings.Count(strings.Join(all, " "), "POST ingresses")).To(Equal(1))
	})

	It("uses a Gateway's HTTPS port, from when the Gateway API is installed", func() {
		startWorkspace("shop", "expose: {tls: None}")
		patchSpec("shop", "expose: {tls: External, gateway: {name: public}}")
		pollStatus("shop").Should(beStalled("GatewayAPIMissing"))

		module, err := runCommand("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api")
		Expect(err).NotTo(HaveOccurred())
		prefix := filepath.Join(strings.TrimSpace(string(module)), "config/crd/standard/gateway.networking.k8s.io_")
		options := environment.CRDInstallOptions
		options.Paths, options.CRDs = []string{prefix + "gateways.yaml", prefix + "gatewayclasses.yaml", prefix + "httproutes.yaml"}, nil
		_, err = envtest.InstallCRDs(environment.Config, options)
		Expect(err).NotTo(HaveOccurred())
		Expect(admin.Create(ctx, &gatewayv1.Gateway{ObjectMeta: newObjectMeta("public"), Spec: gatewayv1.GatewaySpec{
			GatewayClassName: "any",
			Listeners:        []gatewayv1.Listener{{Name: "web", Port: 8000, Protocol: "HTTP"}, {Name: "secure", Port: 8443, Protocol: "HTTPS"}},
		}})).To(Succeed())

		Eventually(func() *gatewayv1.HTTPRoute {
			// If the operator read the Gateway before its creation, the next lookup would be minutes later.
			annotateWorkspace("shop", "example.com/trigger", metav1.Now().Format("15:04:05"))
			return getObject[gatewayv1.HTTPRoute]("shop")
		}).Should(And(Not(BeNil()), HaveField("Spec.ParentRefs", ConsistOf(HaveField("Port", HaveValue(BeEquivalentTo(8443)))))))
		pollStatus("shop").Should(beReconciled())
		Expect(getObject[networkingv1.Ingress]("shop")).To(BeNil())
		route := getObject[gatewayv1.HTTPRoute]("shop")
		Expect(route.Spec.Rules[0].Timeouts.Request).To(HaveValue(BeEquivalentTo("0s")))
		annotateWorkspace("shop", "example.com/trigger", "last")
		expectNoMoreWrites()

		route.Status.Parents = []gatewayv1.RouteParentStatus{{
			ParentRef: route.Spec.ParentRefs[0], ControllerName: "example.com/gateway",
			Conditions: []metav1.Condition{{
				Type: "Accepted", Status: "False", Reason: "NotAllowedByListeners", ObservedGeneration: route.Generation, LastTransitionTime: metav1.Now(),
			}},
		}}
		Expect(admin.Status().Update(ctx, route)).To(Succeed())
		pollStatus("shop").Should(beStalled("RouteRejected", "NotAllowedByListeners"))

		By("omitting the timeouts, and disabling sleep, for a GatewayClass of GKE")
		Expect(admin.Create(ctx, &gatewayv1.GatewayClass{
			ObjectMeta: metav1.ObjectMeta{Name: "any"}, Spec: gatewayv1.GatewayClassSpec{ControllerName: "networking.gke.io/gateway"},
		})).To(Succeed())
		Eventually(func() *gatewayv1.HTTPRouteTimeouts {
			annotateWorkspace("shop", "example.com/trigger", metav1.Now().Format("15:04:05"))
			return getObject[gatewayv1.HTTPRoute]("shop").Spec.Rules[0].Timeouts
		}).Should(BeNil())
		pollStatus("shop").Should(haveCondition("KeptAwake", "True", "ActivatorUnreachable"))
	})
})

var _ = Describe("Isolation", func() {
	It("allows egress to the pods behind a model's Service, on their target port", func() {
		models := newNamespace()
		Expect(admin.Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: models, Name: "vllm"},
			Spec: corev1.ServiceSpec{
				Selector: map[string]string{"app": "vllm"},
				Ports:    []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8000)}},
			},
		})).To(Succeed())
		createWorkspace("shop", fmt.Sprintf(`model: {name: m, baseURL: "http://vllm.%s.svc.cluster.local/v1"}, git: {url: "git@github.com:a/b.git"}`, models))

		egress := waitForObject[networkingv1.NetworkPolicy]("shop").Spec.Egress
		Expect(egress).To(HaveLen(3))
		Expect(egress[2].Ports).To(ConsistOf(HaveField("Port.IntVal", int32(8000))))
		Expect(egress[2].To).To(ConsistOf(And(
			HaveField("PodSelector.MatchLabels", HaveKeyWithValue("app", "vllm")),
			HaveField("NamespaceSelector.MatchLabels", HaveKeyWithValue(corev1.LabelMetadataName, models)))))

		patchSpec("shop", "network: {isolation: None}")
		pollObject[networkingv1.NetworkPolicy]("shop").Should(BeNil())
	})

	It("persists after a workspace is deleted until its pod has terminated", func() {
		d := startWorkspace("shop", "")
		Expect(waitForObject[networkingv1.NetworkPolicy]("shop").OwnerReferences).To(BeEmpty(), "the garbage collector would not wait for the pod")
		d.evictPod()
		deleteObject[v1alpha1.QwenWorkspace]("shop")
		Consistently(getObject[networkingv1.NetworkPolicy]).WithArguments("shop").ShouldNot(BeNil())
		d.finishTerminating()
		pollObject[networkingv1.NetworkPolicy]("shop").Should(BeNil())
	})

	It("exists before any pod runs", func() {
		createWorkspace("shop", "network: {egress: [{to: [{ipBlock: {cidr: nonsense}}]}]}")
		pollStatus("shop").Should(beStalled("InvalidSpec", "cidr"))
		Expect(getObject[corev1.Pod]("shop")).To(BeNil())
	})
})
