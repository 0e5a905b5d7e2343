package controllers_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/podstate"
)

func newClaim(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: newObjectMeta(name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
	}}
}

var _ = Describe("The volume", func() {
	It("is owned by the workspace only while whenDeleted is Delete", func() {
		createWorkspace("shop", "storage: {whenDeleted: Delete}")
		Expect(waitForObject[corev1.PersistentVolumeClaim]("shop").OwnerReferences).To(HaveLen(1))
		patchSpec("shop", "storage: {whenDeleted: Retain}")
		pollObject[corev1.PersistentVolumeClaim]("shop").Should(HaveField("OwnerReferences", BeEmpty()))
		patchSpec("shop", "storage: {whenDeleted: Delete}")
		pollObject[corev1.PersistentVolumeClaim]("shop").Should(HaveField("OwnerReferences", HaveLen(1)))
	})

	It("is retained once the workspace names an existingClaim", func() {
		createWorkspace("shop", "storage: {whenDeleted: Delete}")
		Expect(waitForObject[corev1.PersistentVolumeClaim]("shop").OwnerReferences).To(HaveLen(1))
		patchSpec("shop", "storage: {whenDeleted: null, existingClaim: shop}")
		pollStatus("shop").Should(havePhase(v1alpha1.PhaseStarting))
		Expect(getObject[corev1.PersistentVolumeClaim]("shop").OwnerReferences).To(BeEmpty())
	})

	It("can be swapped between two suspended workspaces", func() {
		for _, name := range []string{"a", "b"} {
			Expect(admin.Create(ctx, newClaim("of-"+name))).To(Succeed())
			createWorkspace(name, "suspended: true, storage: {existingClaim: of-"+name+"}")
			pollStatus(name).Should(HaveField("ClaimName", "of-"+name))
		}
		patchSpec("a", "storage: {existingClaim: of-b}")
		patchSpec("b", "storage: {existingClaim: of-a}")
		pollStatus("a").Should(HaveField("ClaimName", "of-b"))
		pollStatus("b").Should(HaveField("ClaimName", "of-a"))
	})

	It("expands without a new pod, once its class allows expansion", func() {
		Expect(storagev1.AddToScheme(admin.Scheme())).To(Succeed())
		class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: namespace}, Provisioner: "example.com/none"}
		Expect(admin.Create(ctx, class)).To(Succeed())
		d := startWorkspace("shop", "storage: {size: 1Gi, storageClassName: "+class.Name+"}")
		claim := waitForObject[corev1.PersistentVolumeClaim]("shop")
		claim.Status.Phase = corev1.ClaimBound
		Expect(admin.Status().Update(ctx, claim)).To(Succeed())

		patchSpec("shop", "storage: {size: 2Gi}")
		pollStatus("shop").Should(And(beStalled("Forbidden", "resize"), havePhase(v1alpha1.PhaseRunning)))
		Expect(applyMergePatch(class, "allowVolumeExpansion: true")).To(Succeed())
		pollStatus("shop").Should(beReconciled())
		Expect(getObject[corev1.PersistentVolumeClaim]("shop").Spec.Resources.Requests.Storage().String()).To(Equal("2Gi"))
		expectPodKept(d.pod)
		Expect(applyMergePatch(waitForObject[v1alpha1.QwenWorkspace]("shop"), "spec: {storage: {size: 1Gi}}")).To(MatchError(ContainSubstring("cannot shrink")))
	})

	It("may be an existing claim, which one workspace uses at a time", func() {
		createWorkspace("first", "storage: {existingClaim: data}")
		pollStatus("first").Should(beStalled("VolumeMissing", `"data"`))
		Expect(admin.Create(ctx, newClaim("data"))).To(Succeed())
		Expect(podstate.GetClaimName(runPod("first").pod)).To(Equal("data"))

		createWorkspace("second", "storage: {existingClaim: data}")
		pollStatus("second").Should(beStalled("VolumeInUse", `workspace "first"`))
		deleteObject[v1alpha1.QwenWorkspace]("first")
		pollStatus("second").Should(haveCondition("Ready", "False", "VolumeInUse", `pod "first"`))
		Expect(getObject[corev1.Pod]("second")).To(BeNil())
		deleteObject[corev1.Pod]("first")
		runPod("second")
		Expect(getObject[corev1.PersistentVolumeClaim]("data").Labels).To(BeEmpty())
	})

	It("is reported while it is being deleted, and its pod is left running", func() {
		d := startWorkspace("shop", "")
		deleteObject[corev1.PersistentVolumeClaim]("shop")
		pollStatus("shop").Should(beStalled("VolumeTerminating"))
		expectPodKept(d.pod)
	})

	It("is prepared by an init container once for each revision of the pod", func() {
		d := startWorkspace("shop", `model: {name: coder, baseURL: "http://model.test"}`)
		deleteObject[corev1.Pod]("shop")
		d = d.runReplacementPod()
		Expect(d.pod.Spec.InitContainers).To(BeEmpty())

		patchSpec("shop", "agent: {image: 'agent:2'}")
		Expect(d.runReplacementPod().pod.Spec.InitContainers).To(ConsistOf(HaveField("Name", "install")))
	})

	It("is prepared again if an edit is reverted before its pod is ready", func() {
		d := startWorkspace("shop", `model: {name: coder, baseURL: "http://model.test"}`)
		patchSpec("shop", "podTemplate: {spec: {securityContext: {runAsUser: 7}}}")
		pollObject[corev1.Pod]("shop").Should(beReplacementOf(d.pod))
		d.exitProcess()
		edited := waitForObject[corev1.Pod]("shop")
		pollStatus("shop").Should(HaveField("VolumeRevision", ""))

		patchSpec("shop", "podTemplate: null")
		pollObject[corev1.Pod]("shop").Should(beReplacementOf(edited))
		Expect(waitForObject[corev1.Pod]("shop").Spec.InitContainers).To(ConsistOf(HaveField("Name", "install")))
	})

	It("is cloned into once, and again only if it is replaced", func() {
		createWorkspace("shop", `git: {url: "https://example.com/r.git", secretRef: {name: git}}`)
		pollStatus("shop").Should(beStalled("SecretMissing", "git.secretRef"))
		setSecret("git", "token", "t")
		d := runPod("shop")
		Expect(d.pod.Spec.InitContainers).To(ContainElement(HaveField("Name", "clone")))

		deleteObject[corev1.Pod]("shop")
		d = d.runReplacementPod()
		Expect(d.pod.Spec.InitContainers).To(BeEmpty())

		claim := waitForObject[corev1.PersistentVolumeClaim]("shop")
		Expect(applyMergePatch(claim, "metadata: {finalizers: null}")).To(Succeed())
		deleteObject[corev1.PersistentVolumeClaim]("shop")
		pollObject[corev1.PersistentVolumeClaim]("shop").Should(beReplacementOf(claim))
		deleteObject[corev1.Pod]("shop")
		Expect(d.runReplacementPod().pod.Spec.InitContainers).To(ContainElement(HaveField("Name", "clone")))
	})
})
