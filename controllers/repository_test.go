package controllers_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

const (
	shopURL    = "https://git.test/team/shop.git"
	shopSSHURL = "git@git.test:team/shop.git"
	blogURL    = "https://git.test/team/blog.git"
)

// fakeVolume is the content of the claim of workspace "app", on which the real `qwend install` runs.
type fakeVolume struct{ dir string }

func newFakeVolume() fakeVolume { return fakeVolume{GinkgoT().TempDir()} }

func (v fakeVolume) runGit(args ...string) string {
	GinkgoHelper()
	checkout := filepath.Join(v.dir, "workspace")
	Expect(os.MkdirAll(checkout, 0o750)).To(Succeed())
	output, err := runCommand("git", append([]string{"-C", checkout}, args...)...)
	Expect(err).NotTo(HaveOccurred())
	return strings.TrimSpace(string(output))
}

func (v fakeVolume) createCheckout(url string) {
	v.runGit("init", "--quiet")
	v.runGit("remote", "add", "origin", url)
}

func (v fakeVolume) getOrigin() string { return v.runGit("remote", "get-url", "origin") }

// runInstall runs the install container of the current pod as a kubelet would, and returns whether it succeeded.
func (v fakeVolume) runInstall() bool {
	GinkgoHelper()
	container := waitForObject[corev1.Pod]("app").Spec.InitContainers[0]
	paths := strings.NewReplacer("=/volume", "="+v.dir, "/opt/qwend", GinkgoT().TempDir())
	var args []string
	for _, arg := range slices.Concat(container.Command[1:], container.Args) {
		args = append(args, paths.Replace(arg))
	}
	command := exec.Command(testdaemon.BuildDaemon(GinkgoTB()), args...)
	output, err := command.CombinedOutput()
	if err != nil {
		statuses := newCrashLoopStatuses(container.Name, "Error", string(output))
		statuses[0].LastTerminationState.Terminated.ExitCode = int32(command.ProcessState.ExitCode())
		setPodStatus("app", corev1.PodStatus{InitContainerStatuses: statuses})
	}
	return err == nil
}

// startWorkspace creates workspace "app" on an empty volume, and simulates the clone of url.
func (v fakeVolume) startWorkspace(url string) *fakeDaemon {
	GinkgoHelper()
	createWorkspace("app", formatGitSpec(url))
	Expect(v.runInstall()).To(BeTrue())
	v.createCheckout(url)
	return runPod("app")
}

// runReplacementPod waits for the pod that replaces old, and runs it.
func (v fakeVolume) runReplacementPod(old *corev1.Pod) {
	GinkgoHelper()
	pollObject[corev1.Pod]("app").Should(beReplacementOf(old))
	Expect(v.runInstall()).To(BeTrue())
	runPod("app")
}

func formatGitSpec(url string) string { return `git: {url: "` + url + `"}` }

// deleteWorkspace also deletes the owned children, as the garbage collector would.
func deleteWorkspace(name string) {
	GinkgoHelper()
	deleteObject[v1alpha1.QwenWorkspace](name)
	Eventually(func() error {
		return currentOperator.cache.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &v1alpha1.QwenWorkspace{})
	}).ShouldNot(Succeed())
	deleteObject[corev1.Secret](name + "-token")
	deleteObject[corev1.Service](name)
	deleteObject[corev1.Pod](name)
}

// replaceClaim deletes the claim of workspace "app", and removes its finalizer once the operator has stopped the pod.
func replaceClaim() {
	GinkgoHelper()
	claim := getObject[corev1.PersistentVolumeClaim]("app")
	deleteObject[corev1.PersistentVolumeClaim]("app")
	pollObject[corev1.Pod]("app").Should(BeNil())
	Expect(applyMergePatch(claim.DeepCopy(), "metadata: {finalizers: null}")).To(Succeed())
	pollObject[corev1.PersistentVolumeClaim]("app").Should(beReplacementOf(claim))
}

var _ = Describe("The repository on a volume", func() {
	var volume fakeVolume
	BeforeEach(func() { volume = newFakeVolume() })
	beMismatched := beStalled("RepositoryMismatch", "a checkout of "+shopURL+", but git.url is "+blogURL, "kubectl delete pvc", "storage.existingClaim: app")

	It("stalls a recreated workspace with another URL, whatever the agent wrote, until the claim is deleted", func() {
		volume.startWorkspace(shopURL)
		volume.runGit("remote", "set-url", "origin", blogURL)
		deleteWorkspace("app")
		createWorkspace("app", formatGitSpec(blogURL))
		Expect(volume.runInstall()).To(BeFalse())
		pollStatus("app").Should(And(beMismatched, havePhase(v1alpha1.PhaseFailed)))
		waitForWarning("RepositoryMismatch")

		replaceClaim()
		Expect(newFakeVolume().runInstall()).To(BeTrue())
		runPod("app")
		pollStatus("app").Should(And(beReconciled(), HaveField("CheckoutURL", blogURL), lackCondition("VolumeReused")))
	})

	It("is reused by a recreated workspace with the same URL, which is announced", func() {
		volume.startWorkspace(shopURL)
		Expect(getStatus("app")).To(lackCondition("VolumeReused"))
		deleteWorkspace("app")
		createWorkspace("app", formatGitSpec(shopURL))
		Expect(volume.runInstall()).To(BeTrue())
		runPod("app")
		pollStatus("app").Should(And(beReconciled(), haveCondition("VolumeReused", "True", "VolumeReused", `"app"`)))
		waitForEvent("Normal", "VolumeReused", "home directory and sessions")
	})

	It("stalls an edited workspace immediately, keeps its pod, and accepts the checkout with existingClaim", func() {
		d := volume.startWorkspace(shopURL)
		patchSpec("app", formatGitSpec(blogURL))
		pollStatus("app").Should(beMismatched)
		expectPodKept(d.pod)
		patchSpec("app", formatGitSpec(shopURL))
		pollStatus("app").Should(beReconciled())

		patchSpec("app", formatGitSpec(blogURL)+", storage: {existingClaim: app}")
		volume.runReplacementPod(d.pod)
		pollStatus("app").Should(And(beReconciled(), HaveField("CheckoutURL", blogURL)))
		Expect(volume.getOrigin()).To(Equal(blogURL))
		Expect(waitForWarning("RepositoryChanged")).To(ContainSubstring(shopURL))
	})

	It("stops the pod of an edited workspace after its turn, once the claim is deleted", func() {
		d := volume.startWorkspace(shopURL)
		d.setTurns(1)
		patchSpec("app", formatGitSpec(blogURL))
		deleteObject[corev1.PersistentVolumeClaim]("app")
		pollStatus("app").Should(haveCondition("UpToDate", "False", "WaitingForTurn"))
		expectPodKept(d.pod)
		d.setTurns(0)
		replaceClaim()
		Expect(runPod("app").pod.Spec.InitContainers).To(ContainElement(HaveField("Name", "clone")))
	})

	It("stalls a workspace that is edited during sleep, and fails a request with the cause", func() {
		volume.startWorkspace(shopURL)
		patchSpec("app", "sleepAfter: 100ms")
		pollObject[corev1.Pod]("app").Should(BeNil())
		patchSpec("app", formatGitSpec(blogURL))
		pollStatus("app").Should(beMismatched)
		Expect(<-sendRequest(readToken("app"), "/prompt")).To(beRejection(503, "RepositoryMismatch"))
		Expect(getObject[corev1.Pod]("app")).To(BeNil())
	})

	It("gets a new origin for another URL of the same repository", func() {
		d := volume.startWorkspace(shopURL)
		patchSpec("app", formatGitSpec(shopSSHURL))
		volume.runReplacementPod(d.pod)
		Expect(volume.getOrigin()).To(Equal(shopSSHURL))
		waitForEvent("Normal", "RepositoryChanged", shopSSHURL)
	})

	It("is identified by its checkout on a volume without a record, and accepted with existingClaim", func() {
		claim := newClaim("app")
		claim.Labels = map[string]string{v1alpha1.LabelWorkspace: "app"}
		Expect(admin.Create(ctx, claim)).To(Succeed())
		volume.createCheckout(shopURL)
		// Without an annotation on the claim, reuse is detected by timestamps with a resolution of one second.
		Eventually(func() bool { return time.Since(claim.CreationTimestamp.Time) > time.Second }).Should(BeTrue())

		createWorkspace("app", formatGitSpec(blogURL))
		Expect(volume.runInstall()).To(BeFalse())
		pollStatus("app").Should(And(beMismatched, haveCondition("VolumeReused", "True", "VolumeReused")))

		failed := getObject[corev1.Pod]("app")
		patchSpec("app", "storage: {existingClaim: app}")
		volume.runReplacementPod(failed)
		pollStatus("app").Should(beReconciled())
	})
})
