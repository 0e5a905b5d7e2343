package plugin_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/plugin"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/apiserver"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// The suite uses a real API server and real daemons, and writes the workspace's status instead of
// an operator.
var (
	environment *envtest.Environment
	api         kube.Client
	namespace   string
)

func TestCommands(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(testutil.Timeout)
	RunSpecs(t, "kubectl qwen")
}

var _ = BeforeSuite(func() {
	environment = apiserver.NewEnvironment("../../../..")
	config, err := environment.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(environment.Stop)
	Expect(v1alpha1.AddToScheme(scheme.Scheme)).To(Succeed())
	api, err = kube.New(config, kube.Options{})
	Expect(err).NotTo(HaveOccurred())
	GinkgoT().Setenv("KUBECONFIG", createKubeconfig("admin", "system:masters"))
	GinkgoT().Setenv("QWEN_SERVER_TOKEN", "")
})

var _ = BeforeEach(func(ctx context.Context) {
	created := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	Expect(api.Create(ctx, created)).To(Succeed())
	namespace = created.Name
})

func createKubeconfig(user string, groups ...string) string {
	GinkgoHelper()
	account, err := environment.AddUser(envtest.User{Name: user, Groups: groups}, &rest.Config{})
	Expect(err).NotTo(HaveOccurred())
	config, err := account.KubeConfig()
	Expect(err).NotTo(HaveOccurred())
	return createTempFile(string(config))
}

func createTempFile(content string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), "file")
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}

// process is a running command.
type process struct {
	out, err  *gbytes.Buffer
	interrupt context.CancelFunc
	status    chan int
}

// startWithStreams runs kubectl qwen in the spec's namespace. Output to a nil stream is recorded.
func startWithStreams(streams genericiooptions.IOStreams, args ...string) *process {
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	p := &process{out: gbytes.NewBuffer(), err: gbytes.NewBuffer(), interrupt: cancel, status: make(chan int, 1)}
	if streams.Out == nil {
		streams.Out = p.out
	}
	if streams.ErrOut == nil {
		streams.ErrOut = p.err
	}
	args = append([]string{"kubectl-qwen", args[0], "--namespace=" + namespace}, args[1:]...)
	go func() { p.status <- plugin.Run(ctx, args, streams) }()
	return p
}

func startCommand(args ...string) *process { return startWithStreams(newInputStreams(""), args...) }

func newInputStreams(text string) genericiooptions.IOStreams {
	return genericiooptions.IOStreams{In: io.NopCloser(strings.NewReader(text))}
}

// expectExit waits for the command, checks its exit code and returns its standard output.
func (p *process) expectExit(expected int) string {
	GinkgoHelper()
	var status int
	Eventually(p.status).Should(Receive(&status), p.getStderr)
	Expect(status).To(Equal(expected), p.getStderr)
	return string(p.out.Contents())
}

func (p *process) getStderr() string { return string(p.err.Contents()) }

func runSuccessfully(args ...string) string {
	GinkgoHelper()
	return startCommand(args...).expectExit(0)
}

// expectError checks that the command fails with one line that contains each of substrings.
func (p *process) expectError(substrings ...string) {
	GinkgoHelper()
	Expect(p.expectExit(1)).To(BeEmpty())
	Expect(p.getStderr()).To(MatchRegexp(`\Aerror: .*\n\z`))
	Expect(p.getStderr()).NotTo(ContainSubstring(testdaemon.Token))
	for _, part := range substrings {
		Expect(p.getStderr()).To(ContainSubstring(part))
	}
}

func getWorkspace() *v1alpha1.QwenWorkspace {
	GinkgoHelper()
	ws := new(v1alpha1.QwenWorkspace)
	Eventually(api.Get).WithArguments(context.Background(), kube.ObjectKey{Namespace: namespace, Name: "shop"}, ws).Should(Succeed())
	return ws
}

func newTokenSecret(token string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "shop-token"}, StringData: map[string]string{"token": token}}
}

// createRunningWorkspace creates the workspace "shop". It has a public host unless url is empty.
func createRunningWorkspace(url string) {
	GinkgoHelper()
	Expect(api.Create(context.Background(), &v1alpha1.QwenWorkspace{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "shop"}})).To(Succeed())
	Expect(api.Create(context.Background(), newTokenSecret(testdaemon.Token+"\n"))).To(Succeed())
	setPhase(v1alpha1.PhaseRunning, v1alpha1.ReasonRunning, "")
	if url != "" {
		updateStatus(func(ws *v1alpha1.QwenWorkspace) { ws.Status.URL, ws.Status.Host = url, "shop.example.com" })
	}
}

func updateStatus(change func(*v1alpha1.QwenWorkspace)) {
	GinkgoHelper()
	Expect(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		ws := getWorkspace()
		change(ws)
		return api.Status().Update(context.Background(), ws)
	})).To(Succeed())
}

func setPhase(phase v1alpha1.Phase, reason, message string) {
	GinkgoHelper()
	ready := metav1.ConditionFalse
	if phase.IsAvailable() && reason == string(phase) {
		ready = metav1.ConditionTrue
	}
	updateStatus(func(ws *v1alpha1.QwenWorkspace) {
		ws.Status.Phase, ws.Status.ObservedGeneration = phase, ws.Generation
		ws.Status.ObservedWake = ws.Annotations[v1alpha1.AnnotationWake]
		ws.Status.TokenSecretName, ws.Status.TokenSecretKey = "shop-token", "token"
		meta.SetStatusCondition(&ws.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionReady, Status: ready, Reason: reason, Message: message})
	})
}
