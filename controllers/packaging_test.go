package controllers_test

import (
	"encoding/json"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
)

func renderKustomization(directory string) []*unstructured.Unstructured {
	GinkgoHelper()
	output, err := runCommand("kubectl", "kustomize", directory)
	Expect(err).NotTo(HaveOccurred())
	return decodeManifests(output)
}

func filterByKind(kind string, objects []*unstructured.Unstructured) (found []*unstructured.Unstructured) {
	for _, object := range objects {
		if object.GetKind() == kind {
			found = append(found, object)
		}
	}
	return found
}

func getOperatorArgs(objects []*unstructured.Unstructured) any {
	containers, _, _ := unstructured.NestedSlice(filterByKind("Deployment", objects)[0].Object, "spec", "template", "spec", "containers")
	return containers[0].(map[string]any)["args"]
}

func parseConfig(into *resources.Config, objects []*unstructured.Unstructured) {
	GinkgoHelper()
	text, _, _ := unstructured.NestedString(filterByKind("ConfigMap", objects)[0].Object, "data", "config.yaml")
	Expect(into.Parse([]byte(text))).To(Succeed())
}

var _ = Describe("The chart", func() {
	It("runs one namespace on Roles alone, with the defaults in its values", func() {
		objects := renderChart("team", "--set=crds.install=false,rbac.userRoles=false,watchNamespaces={"+namespace+"}",
			"--set=domain=team.test,workspaceDefaults.sleepAfter=0,workspaceDefaults.expose.tls=External,workspaceDefaults.expose.ingressClassName=nginx",
			"--set=workspaceDefaults.model.name=house,workspaceDefaults.model.baseURL=http://llm.elsewhere.svc/v1")
		Expect(filterByKind("ClusterRole", objects)).To(BeEmpty())
		createObjects(objects)
		currentOperator.stop()
		DeferCleanup(restoreOperator)
		currentOperator = startOperator("team-qwen-operator", func(o *workspace.Options) {
			o.Namespaces, o.Role.Kind = []string{namespace}, "Role"
			parseConfig(o.Config, objects)
		})

		d := startWorkspace("shop", "expose: {}")
		pollStatus("shop").Should(And(beReconciled(), HaveField("URL", "https://shop-"+namespace+".team.test")))
		Expect(d.pod.Spec.Containers[0].Args).To(ContainElement("--model=house"))
		Expect(getObject[networkingv1.Ingress]("shop")).To(haveAnnotation("nginx.ingress.kubernetes.io/proxy-buffering", "off"))

		patchSpec("shop", "suspended: true")
		expectOwner(waitForObject[discoveryv1.EndpointSlice]("shop.activator"), "Role", "team-qwen-operator", objects)
	})

	It("upgrades the CRD, keeps it on uninstall, and can add PodMonitors", func() {
		objects := renderChart("other", "--set=podMonitor.enabled=true")
		Expect(filterByKind("CustomResourceDefinition", objects)[0].GetAnnotations()).To(HaveKeyWithValue("helm.sh/resource-policy", "keep"))
		Expect(filterByKind("PodMonitor", objects)).To(HaveLen(2))
	})

	It("passes the defaults for git, setup and the network to the operator", func() {
		var config resources.Config
		parseConfig(&config, renderChart("other", `--set-json=workspaceDefaults={
			"model": {"name": "m", "baseURL": "https://m.test", "protocol": "Gemini", "contextWindow": 1048576},
			"git": {"pushBranches": ["qwen/*"], "lfs": false}, "setup": {"onStart": "make \"$A\" &\nwait", "timeout": 0},
			"sessions": {"turnIdleTimeout": "1h"},
			"network": {"proxy": {"url": "http://proxy.test:3128", "noProxy": [".test"]}, "caBundleRef": {"name": "ca"}, "ingress": [{"podSelector": {}}]}}`))
		Expect(config.Defaults).To(And(
			HaveField("Model.ContextWindow", BeEquivalentTo(1048576)), HaveField("Git.PushBranches", ConsistOf("qwen/*")),
			HaveField("Setup.OnStart", "make \"$A\" &\nwait"), HaveField("Network.Proxy.NoProxy", ConsistOf(".test"))))
	})

	It("allows Cilium's ingress identity only on a cluster that has Cilium", func() {
		const hasCilium = "--api-versions=cilium.io/v2/CiliumNetworkPolicy"
		Expect(filterByKind("CiliumClusterwideNetworkPolicy", renderChart("other"))).To(BeEmpty())
		policies := filterByKind("CiliumClusterwideNetworkPolicy", renderChart("other", hasCilium))
		Expect(policies).To(HaveLen(1))
		Expect(json.Marshal(policies[0].Object["spec"])).To(MatchJSON(`{
			"endpointSelector": {"matchLabels": {"app.kubernetes.io/name": "qwen-workspace"}},
			"enableDefaultDeny": {"ingress": false},
			"ingress": [{"fromEntities": ["ingress"], "toPorts": [{"ports": [{"port": "4170", "protocol": "TCP"}]}]}]}`))
		Expect(filterByKind("CiliumNetworkPolicy", renderChart("other", hasCilium, "--set=watchNamespaces={a,b}"))).
			To(ConsistOf(HaveField("GetNamespace()", "a"), HaveField("GetNamespace()", "b")))
	})

	It("rejects values that are misspelled or invalid", func() {
		for _, value := range []string{
			"replicas=3", "workspaceDefaults.model.name=m", "workspaceDefaults.sleepAfter=1d", "workspaceDefaults.expose.host=a.test",
			"workspaceDefaults.network.proxy.url=proxy.test", "workspaceDefaults.git.allowPush=true",
		} {
			_, err := runCommand("helm", "template", chartDir, "--kube-version=1.34.0", "--set", value)
			Expect(err).To(MatchError(ContainSubstring("schema")), value)
		}
	})
})

var _ = Describe("The kustomize manifests", func() {
	It("are valid, and name one image for the operator and the daemon", func() {
		objects := renderKustomization("../config/default")
		for _, object := range objects {
			Expect(client.IgnoreAlreadyExists(admin.Create(ctx, object.DeepCopy(), client.DryRunAll, client.FieldValidation("Strict")))).To(Succeed())
		}
		parseConfig(&resources.Config{}, objects)
		deployment := filterByKind("Deployment", objects)[0].Object
		annotations, _, _ := unstructured.NestedStringMap(deployment, "spec", "template", "metadata", "annotations")
		containers, _, _ := unstructured.NestedSlice(deployment, "spec", "template", "spec", "containers")
		Expect(containers[0]).To(HaveKeyWithValue("image", And(HavePrefix("qwen-workspaces:"), Equal(annotations["qwenworkspace.dev/daemon-image"]))))
	})

	It("let the operator read the role that --role names", func() {
		objects := renderKustomization("../config/default")
		Expect(getOperatorArgs(objects)).To(ContainElement("--role=ClusterRole/qwen-operator"))
		Expect(filterByKind("ClusterRole", objects)).To(ContainElement(And(
			HaveField("GetName()", "qwen-operator"),
			HaveField("Object", HaveKeyWithValue("rules", ContainElement(HaveKeyWithValue("resourceNames", ConsistOf("qwen-operator"))))))))
	})

	It("have samples that each get a pod", func() {
		setSecret("model", "apiKey", "k")
		setSecret("git", "ssh-privatekey", "k")
		bundle := &corev1.ConfigMap{Data: map[string]string{"ca.crt": "certificate"}}
		bundle.Namespace, bundle.Name = namespace, "corporate-ca"
		Expect(admin.Create(ctx, bundle)).To(Succeed())
		samples := renderKustomization("../config/samples")
		Expect(filepath.Glob("../config/samples/*.yaml")).To(HaveLen(len(samples)+1), "a sample is missing from kustomization.yaml")
		for _, sample := range samples {
			sample.SetNamespace(namespace)
			createObjects([]*unstructured.Unstructured{sample})
			waitForObject[corev1.Pod](sample.GetName())
			deleteObject[v1alpha1.QwenWorkspace](sample.GetName())
		}
	})
})
