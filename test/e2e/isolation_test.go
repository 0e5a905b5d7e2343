//go:build e2e

package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

func withoutIsolation(spec *v1alpha1.QwenWorkspaceSpec) {
	spec.Network.Isolation = v1alpha1.IsolationNone
}

// canConnect reports whether a TCP connection from w's pod to port of other's pod succeeds.
func (w *workspace) canConnect(other *workspace, port int) bool {
	GinkgoHelper()
	return w.runShell(fmt.Sprintf("if nc -w 3 %s %d </dev/null; then echo open; fi", other.getPod().Status.PodIP, port)) == "open"
}

var _ = Describe("The default network policy", func() {
	It("isolates workspaces from one another in both directions", func() {
		namespace := createNamespace()
		isolated := createWorkspace(namespace, "isolated", withoutHost)
		neighbour := createWorkspace(namespace, "neighbour", withoutHost, withoutIsolation)
		foreign := createWorkspace(createNamespace(), "foreign", withoutHost, withoutIsolation)
		for _, w := range []*workspace{isolated, neighbour, foreign} {
			w.waitUntilReady()
		}

		for _, port := range []int{v1alpha1.APIPort, v1alpha1.AdminPort} {
			Eventually(neighbour.canConnect).WithArguments(foreign, port).Should(BeTrue(), "with no policy, the probe should get through")
			for _, other := range []*workspace{neighbour, foreign} {
				Eventually(other.canConnect).WithArguments(isolated, port).Should(BeFalse(), "%s to port %d", other.Name, port)
				Eventually(isolated.canConnect).WithArguments(other, port).Should(BeFalse(), "to port %d of %s", port, other.Name)
			}
		}
	})
})
