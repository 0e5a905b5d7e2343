//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

const (
	repositoryRoot    = "../.."
	releaseName       = "qwen-operator"
	operatorNamespace = "qwen-system"
	toolsImage        = "localhost/tools:dev"
	modelURL          = "http://demo-model.default.svc.cluster.local:8080/v1"

	// waitTimeout bounds each wait, and allows for a loaded machine.
	waitTimeout = 3 * time.Minute
	// ingressSyncDelay is longer than Traefik takes to apply a change.
	ingressSyncDelay = 3 * time.Second
	// localPollInterval is for waits that send no request to the cluster.
	localPollInterval = 20 * time.Millisecond
)

var (
	ctx  = context.Background()
	kube client.WithWatch
)

func TestE2E(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(waitTimeout)
	SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	SetDefaultConsistentlyPollingInterval(200 * time.Millisecond)
	RunSpecs(t, "e2e")
}

var _ = SynchronizedBeforeSuite(func() []byte {
	Expect(os.Getenv("CLUSTER_DOMAIN")).NotTo(BeEmpty(), "run this suite with `make e2e`, never on a cluster of your own")
	connectToCluster()
	runKubectl("apply", "-f", repositoryRoot+"/hack/demo/model.yaml")
	installChart(repositoryRoot)
	runKubectl("rollout", "status", "deployment/demo-model", "--timeout", waitTimeout.String())
	return must(json.Marshal(startCompanyServers()))
}, func(credentials []byte) {
	log.SetLogger(GinkgoLogr)
	connectToCluster()
	Expect(json.Unmarshal(credentials, &company)).To(Succeed())
})

func connectToCluster() {
	GinkgoHelper()
	Expect(v1alpha1.AddToScheme(scheme.Scheme)).To(Succeed())
	kube = must(client.NewWithWatch(must(config.GetConfig()), client.Options{}))
}

// installChart installs or upgrades to the chart of the source tree at sourceDir.
func installChart(sourceDir string, flags ...string) {
	GinkgoHelper()
	runCommand(exec.Command("helm", append([]string{
		"upgrade", "--install", releaseName, sourceDir + "/charts/qwen-operator", "-n", operatorNamespace, "--create-namespace",
		"-f", os.Getenv("CLUSTER_VALUES"), "--set", "domain=" + os.Getenv("CLUSTER_DOMAIN"),
		"--wait", "--timeout", waitTimeout.String(),
	}, flags...)...))
}

// createNamespace returns a namespace that enforces the restricted Pod Security
// level, and is deleted when the spec ends.
func createNamespace() string {
	GinkgoHelper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "e2e-",
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	Expect(kube.Create(ctx, namespace)).To(Succeed())
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			reportNamespace(namespace.Name)
		}
		Expect(kube.Delete(ctx, namespace)).To(Succeed())
	})
	waitForServiceAccount(namespace.Name)
	return namespace.Name
}

func waitForServiceAccount(namespace string) {
	GinkgoHelper()
	Eventually(kube.Get).WithArguments(ctx, client.ObjectKey{Namespace: namespace, Name: "default"}, &corev1.ServiceAccount{}).Should(Succeed())
}

func createSecret(namespace, name string, data map[string]string) {
	GinkgoHelper()
	Expect(kube.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, StringData: data})).To(Succeed())
}

// runCommand returns the command's standard output. The command must succeed.
func runCommand(cmd *exec.Cmd) string {
	GinkgoHelper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	Expect(cmd.Start()).To(Succeed())
	defer time.AfterFunc(waitTimeout+time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	Expect(cmd.Wait()).To(Succeed(), "%s\n%s", cmd.Args[0], cmp.Or(stderr.String(), stdout.String()))
	return strings.TrimSpace(stdout.String())
}

func runKubectl(args ...string) string {
	GinkgoHelper()
	return runCommand(exec.Command("kubectl", args...))
}

// reportNamespace adds a namespace's objects, events and logs to a failed spec's report.
func reportNamespace(namespace string) {
	cmd := exec.Command("sh", "-xc", `
		kubectl -n $0 get qws,pods,endpointslices
		kubectl -n $0 events | tail -n 15
		kubectl -n $0 logs -l $1 --all-containers --tail 20 --prefix
		kubectl -n $2 logs -l app.kubernetes.io/name=$3 --tail -1 | grep $0 | sort | tail -n 20
		kubectl -n traefik logs deployment/traefik | grep $0 | tail -n 10`,
		namespace, v1alpha1.LabelWorkspace, operatorNamespace, releaseName)
	cmd.Stdout, cmd.Stderr = GinkgoWriter, GinkgoWriter
	_ = cmd.Run() // kubectl writes its errors to the report.
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}
