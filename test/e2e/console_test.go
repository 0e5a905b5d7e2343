//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"

	. "github.com/onsi/ginkgo/v2"
)

var _ = Describe("The console", func() {
	It("follows sleep, a shared link, a suspension and a rotated token in Chromium", SpecPriority(1), func() {
		w := startWorkspace()
		script := exec.Command("node", "--test-reporter=spec", repositoryRoot+"/test/console/cluster.mjs")
		script.Env = append(os.Environ(),
			"CHROMIUM="+must(exec.LookPath("chromium")), fmt.Sprint("BROWSER_TIMEOUT_MS=", waitTimeout.Milliseconds()/2),
			"DAEMON_URL="+w.url, "TOKEN="+w.token, "SESSION="+w.createSession(),
			"NAMESPACE="+w.Namespace, "WORKSPACE_NAME="+w.Name, "TOKEN_SECRET="+w.getObject().Status.TokenSecretName)
		GinkgoWriter.Println(runCommand(script))
	})
})
