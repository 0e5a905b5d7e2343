//go:build e2e

package e2e

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// workspace is a QwenWorkspace under test. waitUntilReady sets its api.
type workspace struct {
	client.ObjectKey
	api
}

type option func(*v1alpha1.QwenWorkspaceSpec)

// withRealAgent runs Qwen Code on the demo model, instead of the fake agent.
func withRealAgent(spec *v1alpha1.QwenWorkspaceSpec) {
	spec.Agent = v1alpha1.Agent{}
	spec.Model = &v1alpha1.Model{Name: "demo", BaseURL: modelURL}
}

func withoutHost(spec *v1alpha1.QwenWorkspaceSpec) { spec.Expose = nil }

func withIngress(*v1alpha1.QwenWorkspaceSpec) {}

func withGateway(spec *v1alpha1.QwenWorkspaceSpec) {
	spec.Expose.Gateway = &v1alpha1.GatewayRef{Namespace: "traefik", Name: "traefik"}
}

func withSleepAfter(idle time.Duration) option {
	return func(spec *v1alpha1.QwenWorkspaceSpec) { spec.SleepAfter = &v1alpha1.Duration{Duration: idle} }
}

// withVariable changes the spec in a way that needs a new pod.
func withVariable(value string) option {
	return func(spec *v1alpha1.QwenWorkspaceSpec) {
		spec.Agent.Env = []corev1.EnvVar{{Name: "REVISION", Value: value}}
	}
}

// createWorkspace creates a workspace with the fake agent behind an Ingress, unless
// the options override that.
func createWorkspace(namespace, name string, options ...option) *workspace {
	GinkgoHelper()
	object := &v1alpha1.QwenWorkspace{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: v1alpha1.QwenWorkspaceSpec{
			Agent:  v1alpha1.Agent{Image: toolsImage, Command: []string{"fake-agent", "--state-dir", "/home/agent"}},
			Expose: &v1alpha1.Expose{TLS: v1alpha1.TLSNone},
		},
	}
	for _, apply := range options {
		apply(&object.Spec)
	}
	Expect(kube.Create(ctx, object)).To(Succeed())
	return &workspace{ObjectKey: client.ObjectKeyFromObject(object)}
}

// startWorkspace returns a ready workspace in a new namespace.
func startWorkspace(options ...option) *workspace {
	GinkgoHelper()
	return createWorkspace(createNamespace(), "shop", options...).waitUntilReady()
}

// waitUntilReady waits for the Ready condition and, if there is a host, for Traefik to route to it.
func (w *workspace) waitUntilReady() *workspace {
	GinkgoHelper()
	Eventually(w.getCondition).WithArguments(v1alpha1.ConditionReady).Should(HaveField("Status", metav1.ConditionTrue))
	status := w.getObject().Status
	w.api = api{url: status.URL, token: w.getToken()}
	if status.Host != "" {
		Eventually(w.getStatusCode).WithArguments("/health").Should(Equal(http.StatusOK))
	}
	return w
}

func (w *workspace) getObject() *v1alpha1.QwenWorkspace {
	GinkgoHelper()
	var object v1alpha1.QwenWorkspace
	Expect(kube.Get(ctx, w.ObjectKey, &object)).To(Succeed())
	return &object
}

func (w *workspace) patchSpec(change option) {
	GinkgoHelper()
	object := w.getObject()
	patch := client.MergeFrom(object.DeepCopy())
	change(&object.Spec)
	Expect(kube.Patch(ctx, object, patch)).To(Succeed())
}

func (w *workspace) getCondition(name string) metav1.Condition {
	if found := meta.FindStatusCondition(w.getObject().Status.Conditions, name); found != nil {
		return *found
	}
	return metav1.Condition{}
}

// getToken returns "" while the Secret is missing.
func (w *workspace) getToken() string {
	GinkgoHelper()
	status := w.getObject().Status
	var secret corev1.Secret
	err := kube.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: status.TokenSecretName}, &secret)
	Expect(client.IgnoreNotFound(err)).To(Succeed())
	return string(secret.Data[status.TokenSecretKey])
}

// getPod returns an empty Pod if the workspace has none.
func (w *workspace) getPod() *corev1.Pod {
	GinkgoHelper()
	var pod corev1.Pod
	if err := kube.Get(ctx, w.ObjectKey, &pod); !apierrors.IsNotFound(err) {
		Expect(err).NotTo(HaveOccurred())
	}
	return &pod
}

// getLivePodUID returns the pod's UID, or "" if the pod is missing or terminating.
func (w *workspace) getLivePodUID() types.UID {
	if pod := w.getPod(); pod.DeletionTimestamp == nil {
		return pod.UID
	}
	return ""
}

// waitForNewPod waits until a ready pod has replaced the pod with the UID old.
func (w *workspace) waitForNewPod(old types.UID) {
	GinkgoHelper()
	Eventually(w.getPod).Should(And(
		HaveField("UID", Not(Equal(old))),
		HaveField("Status.Conditions", ContainElement(And(HaveField("Type", corev1.PodReady), HaveField("Status", corev1.ConditionTrue)))),
	))
}

func (w *workspace) isAsleep() bool {
	return w.getObject().Status.Phase == v1alpha1.PhaseSleeping && w.getPod().UID == ""
}

func (w *workspace) waitUntilAsleep() {
	GinkgoHelper()
	Eventually(w.isAsleep).Should(BeTrue(), "the workspace should go to sleep")
}

// runShell runs a script in the workspace's container, in the checkout directory.
func (w *workspace) runShell(script string) string {
	GinkgoHelper()
	return runKubectl("-n", w.Namespace, "exec", w.Name, "-c", v1alpha1.ContainerName, "--", "sh", "-c", "cd /workspace; "+script)
}
