package plugin_test

import (
	"context"
	"net/http/httptest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

var _ = Describe("usage", func() {
	It("shows today's tokens from the status only on that day", func() {
		createRunningWorkspace("")
		for age, today := range map[time.Duration]string{0: "70", 24 * time.Hour: "0"} {
			updateStatus(func(ws *v1alpha1.QwenWorkspace) {
				date := time.Now().Add(-age).UTC().Format(time.DateOnly)
				ws.Status.Usage = &v1alpha1.Usage{InputTokens: 1_200_000, OutputTokens: 30_000, CachedTokens: 900, Today: 70, Date: date}
				ws.Status.LastActiveTime = new(metav1.NewTime(time.Now().Add(-5 * time.Hour)))
			})
			Expect(runSuccessfully("usage")).To(MatchRegexp(`\ANAME +TODAY +INPUT +CACHED +OUTPUT\nshop +%s +1200000 +900 +30000\n\z`, today))
			Expect(runSuccessfully("usage", "-A", "-o=json")).To(ContainSubstring(`"today": ` + today))
		}
		Expect(runSuccessfully("list")).To(MatchRegexp(`LAST-USED +TOKENS\n.* 5h +1.23M\n\z`))
		startCommand("usage", "shop", "--days=0").expectError("--days must be from 1 to 92")
	})

	It("shows a workspace's days and users, and its budget", func() {
		model := startServer(new(demomodel.Model), (*httptest.Server).Start)
		daemon := testdaemon.Start(GinkgoTB(), testdaemon.Options{Flags: []string{"--model-base-url", model.URL, "--budget-tokens-per-day=60"}})
		createRunningWorkspace(daemon.URL)
		runSuccessfully("prompt", "shop", "@model")
		Eventually(func() string { return runSuccessfully("usage", "shop") }).Should(MatchRegexp(
			`\AToday: 15 of 60 tokens \(25%\), until \S+T00:00:00Z\nTotal: 15 tokens\n\nDATE .*\n\S+ +10 +0 +5\n\nUSER .*\ntoken +1 +10 +0 +5\n\z`))
	})
})

func createManagedClaim(ctx context.Context, name string) {
	GinkgoHelper()
	Expect(api.Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{v1alpha1.LabelWorkspace: name}},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}},
		},
	})).To(Succeed())
}

var _ = Describe("delete", func() {
	BeforeEach(func(ctx context.Context) {
		createRunningWorkspace("")
		createManagedClaim(ctx, "shop")
	})

	It("retains the volume, which list shows until --volume deletes it", func(ctx context.Context) {
		Expect(runSuccessfully("list")).NotTo(ContainSubstring("RETAINED"))
		deletion := startCommand("delete", "shop")
		Expect(deletion.expectExit(0)).To(HaveSuffix("/shop deleted\n"))
		Expect(deletion.getStderr()).To(ContainSubstring("--volume"))
		Expect(runSuccessfully("list")).To(MatchRegexp(`\ARETAINED-VOLUME +SIZE +AGE\nshop +10Gi `))

		deletion = startCommand("delete", "shop", "--volume")
		claim := new(corev1.PersistentVolumeClaim)
		Eventually(func() (*metav1.Time, error) {
			err := api.Get(ctx, kube.ObjectKey{Namespace: namespace, Name: "shop"}, claim)
			return claim.DeletionTimestamp, err
		}).ShouldNot(BeNil())
		Expect(deletion.status).NotTo(Receive())
		claim.Finalizers = nil // As the controller manager does once no pod mounts the claim.
		Expect(api.Update(ctx, claim)).To(Succeed())
		Expect(deletion.expectExit(0)).To(Equal("persistentvolumeclaim/shop deleted\n"))
		startCommand("delete", "shop", "--volume").expectError("no workspace or retained volume")
	})

	It("deletes nothing if the volume is in use, not the operator's, or forbidden", func(ctx context.Context) {
		alice, _ := createUserWithAccess(ctx, "*", "qwenworkspaces")
		startCommand("delete", "shop", "--volume", "--kubeconfig", alice).expectError("persistentvolumeclaims")
		Expect(runSuccessfully("list", "--kubeconfig", alice)).To(ContainSubstring("shop"))

		other := &v1alpha1.QwenWorkspace{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "other"}}
		other.Spec.Storage.ExistingClaim = "shop"
		Expect(api.Create(ctx, other)).To(Succeed())
		startCommand("delete", "shop", "--volume").expectError(`used by workspace "other"`)
		startCommand("delete", "other", "--volume").expectError(`your own claim "shop"`)

		runSuccessfully("delete", "other")
		Expect(runSuccessfully("delete", "shop", "--volume", "--wait=false")).To(HaveSuffix("/shop deleted\npersistentvolumeclaim/shop deleted\n"))
	})
})
