package controllers_test

import (
	"fmt"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// runRealDaemon runs the real qwend as the daemon of the workspace's pod, and marks that pod ready.
func runRealDaemon(name string, options testdaemon.Options) *testdaemon.Daemon {
	GinkgoHelper()
	kubelet := startDaemon(name)
	kubelet.exitProcess() // Frees the pod's ports.
	options.Flags = append(options.Flags, "--hostname="+kubelet.pod.Status.PodIP, fmt.Sprint("--port=", v1alpha1.APIPort), fmt.Sprint("--admin-port=", v1alpha1.AdminPort))
	daemon := testdaemon.Start(GinkgoTB(), options)
	kubelet.reportReadiness(corev1.ConditionTrue)
	return daemon
}

var _ = Describe("The real daemon", func() {
	It("has its failed setup command reported, and acknowledges the stop for sleep", func() {
		createWorkspace("shop", `setup: {onCreate: "echo missing lockfile; exit 3"}`)
		stopRequestFile := filepath.Join(GinkgoT().TempDir(), "stop-request")
		runRealDaemon("shop", testdaemon.Options{Flags: []string{"--setup-on-create=echo missing lockfile; exit 3", "--stop-request-file=" + stopRequestFile}})
		pollStatus("shop").Should(haveCondition("SetupComplete", "False", "SetupFailed", "setup.onCreate", "status 3", "missing lockfile"))

		patchSpec("shop", "sleepAfter: 100ms")
		pollObject[corev1.Pod]("shop").Should(haveAnnotation(v1alpha1.AnnotationStopRequest, HavePrefix("sleep ")))
		Expect(os.WriteFile(stopRequestFile, []byte(getObject[corev1.Pod]("shop").Annotations[v1alpha1.AnnotationStopRequest]), 0o600)).To(Succeed())
		pollStatus("shop").Should(And(havePhase(v1alpha1.PhaseSleeping), haveCondition("SetupComplete", "False", "SetupFailed")))
	})

	It("has its volume reported while that is out of inodes", func() {
		volume := testdaemon.MountTmpfs(GinkgoTB(), 8<<20)
		restartOperator(monitorFrequently)
		createWorkspace("shop", "")
		runRealDaemon("shop", testdaemon.Options{Wrapper: volume.Wrapper, StateDir: volume.MountPoint})
		pollStatus("shop").Should(And(beReconciled(), lackCondition("VolumeFull")))

		release := volume.Exhaust(GinkgoTB(), wire.VolumeInodes)
		pollStatus("shop").Should(haveCondition("VolumeFull", "True", "OutOfInodes"))
		release()
		pollStatus("shop").Should(lackCondition("VolumeFull"))
	})
})
