package controllers_test

import (
	"errors"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	gomegatypes "github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/yaml"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

type object[T any] interface {
	*T
	client.Object
}

func newObjectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// getObject returns nil for an object that the current namespace lacks.
func getObject[T any, P object[T]](name string) P {
	GinkgoHelper()
	found := P(new(T))
	err := admin.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, found)
	Expect(client.IgnoreNotFound(err)).To(Succeed())
	if err != nil {
		return nil
	}
	return found
}

// pollObject polls an object, which is nil while absent.
func pollObject[T any, P object[T]](name string) AsyncAssertion {
	return Eventually(func() P { return getObject[T, P](name) })
}

func waitForObject[T any, P object[T]](name string) (found P) {
	GinkgoHelper()
	Eventually(func() P { found = getObject[T, P](name); return found }).ShouldNot(BeNil())
	return found
}

func submitWorkspace(name, spec string) error { return submitObject(v1alpha1.Kind, name, spec) }

// submitObject creates a custom resource from YAML, as kubectl would.
func submitObject(kind, name, spec string) error {
	resource := &unstructured.Unstructured{}
	manifest := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %q, namespace: %s}, spec: {%s}}",
		v1alpha1.GroupVersion, kind, name, namespace, spec)
	if err := yaml.Unmarshal([]byte(manifest), resource); err != nil {
		return err
	}
	return admin.Create(ctx, resource, client.FieldValidation("Strict"))
}

func createWorkspace(name, spec string) {
	GinkgoHelper()
	Expect(submitWorkspace(name, spec)).To(Succeed())
	ws := &v1alpha1.QwenWorkspace{ObjectMeta: newObjectMeta(name)}
	DeferCleanup(func() error { return client.IgnoreNotFound(admin.Delete(ctx, ws)) })
}

// startWorkspace creates a workspace and runs its pod.
func startWorkspace(name, spec string) *fakeDaemon {
	GinkgoHelper()
	createWorkspace(name, spec)
	return runPod(name)
}

func applyMergePatch(target client.Object, patch string) error {
	data, err := yaml.YAMLToJSON([]byte(patch))
	if err != nil {
		return err
	}
	return admin.Patch(ctx, target, client.RawPatch(types.MergePatchType, data))
}

func patchSpec(name, spec string) {
	GinkgoHelper()
	Expect(applyMergePatch(&v1alpha1.QwenWorkspace{ObjectMeta: newObjectMeta(name)}, "spec: {"+spec+"}")).To(Succeed())
}

func annotateWorkspace(name, key, value string) {
	GinkgoHelper()
	Expect(applyMergePatch(&v1alpha1.QwenWorkspace{ObjectMeta: newObjectMeta(name)}, fmt.Sprintf("metadata: {annotations: {%q: %q}}", key, value))).To(Succeed())
}

func deleteObject[T any, P object[T]](name string) {
	GinkgoHelper()
	Expect(admin.Delete(ctx, waitForObject[T, P](name))).To(Succeed())
}

func setSecret(name, key, value string) {
	GinkgoHelper()
	secret := &corev1.Secret{ObjectMeta: newObjectMeta(name)}
	_, err := controllerutil.CreateOrUpdate(ctx, admin, secret, func() error {
		secret.Data = map[string][]byte{key: []byte(value)}
		return nil
	})
	Expect(err).NotTo(HaveOccurred())
}

func readToken(name string) string {
	GinkgoHelper()
	return string(waitForObject[corev1.Secret](name + "-token").Data["token"])
}

// getStatus returns a workspace's status once it describes the current spec, and
// checks it against the rules of kstatus.
func getStatus(name string) (v1alpha1.QwenWorkspaceStatus, error) {
	ws := getObject[v1alpha1.QwenWorkspace](name)
	if ws.Status.ObservedGeneration != ws.Generation {
		return ws.Status, errors.New("the status describes an older generation")
	}
	isTrue := func(kind string) bool { return meta.IsStatusConditionTrue(ws.Status.Conditions, kind) }
	Expect(isTrue("Stalled") && (isTrue("Ready") || isTrue("Reconciling"))).To(BeFalse(), "%+v", ws.Status.Conditions)
	Expect(ws.Status.Conditions).To(HaveEach(HaveField("ObservedGeneration", ws.Generation)))
	return ws.Status, nil
}

func pollStatus(name string) AsyncAssertion { return Eventually(getStatus).WithArguments(name) }

func havePhase(phase v1alpha1.Phase) gomegatypes.GomegaMatcher { return HaveField("Phase", phase) }

func haveCondition(kind string, state metav1.ConditionStatus, reason string, expectedMessage ...string) gomegatypes.GomegaMatcher {
	matchers := []gomegatypes.GomegaMatcher{HaveField("Type", kind), HaveField("Status", state), HaveField("Reason", reason)}
	for _, part := range expectedMessage {
		matchers = append(matchers, HaveField("Message", ContainSubstring(part)))
	}
	return HaveField("Conditions", ContainElement(And(matchers...)))
}

func beStalled(reason string, expectedMessage ...string) gomegatypes.GomegaMatcher {
	return And(haveCondition("Stalled", "True", reason, expectedMessage...), haveCondition("Ready", "False", reason, expectedMessage...))
}

func beReconciled() gomegatypes.GomegaMatcher {
	return And(haveCondition("Ready", "True", "Running"), haveCondition("UpToDate", "True", "UpToDate"), lackCondition("Reconciling"))
}

func lackCondition(conditionType string) gomegatypes.GomegaMatcher {
	return HaveField("Conditions", Not(ContainElement(HaveField("Type", conditionType))))
}

// waitForEvent returns the message of an Event in the current namespace that contains substring.
func waitForEvent(eventType, reason, substring string) string {
	GinkgoHelper()
	var found []corev1.Event
	Eventually(func() ([]corev1.Event, error) {
		var list corev1.EventList
		err := admin.List(ctx, &list, client.InNamespace(namespace))
		return list.Items, err
	}).Should(ContainElement(And(HaveField("Type", eventType), HaveField("Reason", reason), HaveField("Message", ContainSubstring(substring))), &found))
	return found[0].Message
}

func waitForWarning(reason string) string {
	GinkgoHelper()
	return waitForEvent(corev1.EventTypeWarning, reason, "")
}

func haveAnnotation(key string, value any) gomegatypes.GomegaMatcher {
	return And(Not(BeNil()), HaveField("ObjectMeta.Annotations", HaveKeyWithValue(key, value)))
}

func beReplacementOf(old client.Object) gomegatypes.GomegaMatcher {
	return And(Not(BeNil()), HaveField("ObjectMeta.UID", Not(Equal(old.GetUID()))))
}

func expectPodKept(pod *corev1.Pod) {
	GinkgoHelper()
	Consistently(func() *corev1.Pod { return getObject[corev1.Pod](pod.Name) }).
		Should(And(Not(BeNil()), HaveField("ObjectMeta.UID", pod.UID), HaveField("ObjectMeta.DeletionTimestamp", BeNil())))
}

// setActivatorReplicas simulates the EndpointSlice controller. Nothing dials these addresses.
func setActivatorReplicas(addresses ...string) {
	GinkgoHelper()
	slice := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "activator"}}
	_, err := controllerutil.CreateOrUpdate(ctx, admin, slice, func() error {
		service := &corev1.Service{}
		err := admin.Get(ctx, types.NamespacedName{Namespace: systemNamespace, Name: "qwen-operator-activator"}, service)
		if err != nil {
			return err
		}
		slice.Labels = service.Labels
		slice.Labels[discoveryv1.LabelServiceName] = service.Name
		slice.AddressType = discoveryv1.AddressTypeIPv4
		slice.Ports = []discoveryv1.EndpointPort{{Name: new("activator"), Port: &service.Spec.Ports[0].Port}}
		slice.Endpoints = nil
		for _, address := range addresses {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses:  []string{address},
				Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
				TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: systemNamespace, Name: "operator-" + address},
			})
		}
		return nil
	})
	Expect(err).NotTo(HaveOccurred())
}
