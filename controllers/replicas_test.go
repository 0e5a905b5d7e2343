package controllers_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
)

// startReplicas replaces the current operator with two replicas that share a lease.
func startReplicas() (leader, follower *operator) {
	GinkgoHelper()
	startReplica := func() *operator {
		replica := startOperator("qwen-operator", nil, func(o *ctrl.Options) {
			o.LeaderElection, o.LeaderElectionReleaseOnCancel = true, true
			o.LeaderElectionNamespace, o.LeaderElectionID = systemNamespace, controllers.LeaseName
			// The lease never expires in the test, so only a release transfers it.
			o.LeaseDuration, o.RenewDeadline, o.RetryPeriod = new(time.Hour), new(time.Minute), new(100*time.Millisecond)
		})
		DeferCleanup(replica.stop)
		return replica
	}
	currentOperator.stop()
	DeferCleanup(restoreOperator)
	leader = startReplica()
	Eventually(leader.elected).Should(BeClosed())
	currentOperator = startReplica()
	return leader, currentOperator
}

// expectOwner requires a single owner, because the garbage collector waits until every owner is deleted.
func expectOwner(child client.Object, kind, name string, release []*unstructured.Unstructured) {
	GinkgoHelper()
	Expect(getOperatorArgs(release)).To(ContainElement("--role=" + kind + "/" + name))
	owner := &unstructured.Unstructured{}
	Expect(filterByKind(kind, release)).To(ContainElement(HaveField("GetName()", name), &owner))
	Expect(admin.Get(ctx, client.ObjectKeyFromObject(owner), owner)).To(Succeed())
	Expect(child.GetOwnerReferences()).To(ConsistOf(metav1.OwnerReference{
		APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID(),
	}))
}

// copyObject copies the object called name from the operator's namespace to destination.
func copyObject(object client.Object, name, destination string) {
	GinkgoHelper()
	Expect(admin.Get(ctx, client.ObjectKey{Namespace: systemNamespace, Name: name}, object)).To(Succeed())
	object.SetNamespace(destination)
	object.SetResourceVersion("")
	Expect(admin.Create(ctx, object)).To(Succeed())
}

func pollRoleOwners() AsyncAssertion {
	return Eventually(func() ([]metav1.OwnerReference, error) {
		role := &rbacv1.ClusterRole{}
		err := admin.Get(ctx, client.ObjectKey{Name: "qwen-operator"}, role)
		return role.OwnerReferences, err
	})
}

var _ = Describe("The operator's replicas", func() {
	It("transfer the lease during a wake for which the follower holds a request", func() {
		startSleepingWorkspace("shop")
		route := getObject[discoveryv1.EndpointSlice]("shop.activator")
		leader, follower := startReplicas()
		held := sendRequest(readToken("shop"), "/prompt")
		pod := waitForObject[corev1.Pod]("shop")
		Expect(follower.elected).NotTo(BeClosed())
		Expect(listWrites()).To(HaveEach("PATCH qwenworkspaces/shop"), "the follower only requests the wake")

		leader.stop()
		Eventually(follower.elected).Should(BeClosed())
		Expect(getObject[discoveryv1.EndpointSlice]("shop.activator")).To(HaveField("UID", route.UID))
		d := runPod("shop")
		Expect(d.pod.UID).To(Equal(pod.UID))
		Eventually(held).Should(receiveResponseFrom(d))
		Expect(d.listPrompts()).To(HaveLen(1))
	})

	It("delete the activator's slices when the last replica stops, even if it never was the leader", func() {
		startSleepingWorkspace("shop")
		currentOperator.stop()
		DeferCleanup(restoreOperator)
		setActivatorReplicas()
		DeferCleanup(setActivatorReplicas, "192.0.2.1")
		currentOperator = startOperator("qwen-operator", nil, func(o *ctrl.Options) {
			// The operator is forbidden to hold a lease in that namespace.
			o.LeaderElection, o.LeaderElectionNamespace, o.LeaderElectionID = true, namespace, controllers.LeaseName
		})
		Eventually(func() httpResult { return <-sendRequest("", "/") }).Should(HaveField("Status", 401))
		Expect(getObject[discoveryv1.EndpointSlice]("shop.activator")).NotTo(BeNil())
		currentOperator.stop()
		Expect(getObject[discoveryv1.EndpointSlice]("shop.activator")).To(BeNil())
	})

	It("delete the activator's slices when their namespace is deleted, while their endpoints are still ready", func() {
		startSleepingWorkspace("shop")
		operatorNamespace := newNamespace()
		for _, object := range []client.Object{&rbacv1.Role{}, &rbacv1.RoleBinding{}} {
			copyObject(object, "qwen-operator-leader-election", operatorNamespace)
		}
		copyObject(&discoveryv1.EndpointSlice{}, "activator", operatorNamespace)
		currentOperator.stop()
		DeferCleanup(restoreOperator)
		currentOperator = startOperator("qwen-operator", func(o *workspace.Options) { o.ActivatorService.Namespace = operatorNamespace })
		pollRoleOwners().Should(ConsistOf(HaveField("Name", operatorNamespace)))
		Expect(getObject[discoveryv1.EndpointSlice]("shop.activator")).NotTo(BeNil())

		Expect(admin.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: operatorNamespace}})).To(Succeed())
		currentOperator.stop()
		Expect(getObject[discoveryv1.EndpointSlice]("shop.activator")).To(BeNil())
	})

	It("make their namespace the owner of their role, for the garbage collector", func() {
		system := &corev1.Namespace{}
		Expect(admin.Get(ctx, client.ObjectKey{Name: systemNamespace}, system)).To(Succeed())
		pollRoleOwners().Should(ConsistOf(metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: systemNamespace, UID: system.UID}))
	})

	It("make the chart's role own the activator's slice, and delete the slice with the workspace", func() {
		startSleepingWorkspace("shop")
		expectOwner(waitForObject[discoveryv1.EndpointSlice]("shop.activator"), "ClusterRole", "qwen-operator", renderChart("qwen-operator"))

		deleteObject[v1alpha1.QwenWorkspace]("shop")
		pollObject[discoveryv1.EndpointSlice]("shop.activator").Should(BeNil())
	})
})
