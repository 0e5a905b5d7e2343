//go:build conformance

package credentials

import "testing"

func TestPushOperationReturnsGiteasLink(t *testing.T) {
	t.Parallel()
	f := startGitea(t)
	f.createRepositories(t)
	link := f.httpsPrefix + "shop/"
	t.Run("HTTPS", func(t *testing.T) {
		expectContains(t, runPushScenario(t, f, f.httpsPrefix, newPod(t, f.buildHTTPSSecret())), link, "HTTPS")
	})
	t.Run("SSH", func(t *testing.T) {
		expectContains(t, runPushScenario(t, f, f.sshPrefix, newPod(t, f.buildSSHSecret())), link, "SSH")
	})
}
