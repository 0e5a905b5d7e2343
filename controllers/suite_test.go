package controllers_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"qwenworkspace.dev/qwen-workspaces/controllers"
	"qwenworkspace.dev/qwen-workspaces/controllers/activator"
	"qwenworkspace.dev/qwen-workspaces/controllers/grant"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/controllers/task"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/apiserver"
)

const (
	chartDir        = "../charts/qwen-operator"
	systemNamespace = "qwen-system"
	// consistentlyDuration is how long Consistently polls.
	consistentlyDuration = 400 * time.Millisecond
	taskStallTimeout     = 3 * time.Second
)

var (
	ctx         = context.Background()
	environment *envtest.Environment
	admin       client.Client
	// currentOperator is the operator under test. It has only the chart's RBAC.
	currentOperator *operator
	// namespace is the namespace of the current spec.
	namespace string
)

func TestControllers(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(20 * time.Millisecond)
	SetDefaultConsistentlyDuration(consistentlyDuration)
	RunSpecs(t, "Controllers")
}

var _ = BeforeSuite(func() {
	ctrl.SetLogger(GinkgoLogr)
	environment = apiserver.NewEnvironment("..")
	cluster, err := environment.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(environment.Stop)
	scheme := controllers.NewScheme()
	Expect(rbacv1.AddToScheme(scheme)).To(Succeed())
	admin, err = client.New(cluster, client.Options{Scheme: scheme})
	Expect(err).NotTo(HaveOccurred())

	Expect(admin.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: systemNamespace}})).To(Succeed())
	createObjects(renderChart("qwen-operator", "--set=crds.install=false"))
	Expect(admin.Create(ctx, &networkingv1.IngressClass{
		ObjectMeta: metav1.ObjectMeta{Name: "public"}, Spec: networkingv1.IngressClassSpec{Controller: "k8s.io/ingress-nginx"},
	})).To(Succeed())
	setActivatorReplicas("192.0.2.1")
	currentOperator = startOperator("qwen-operator", nil)
	DeferCleanup(func() { currentOperator.stop() })
})

var _ = BeforeEach(func() { namespace = newNamespace() })

// newNamespace enforces the restricted Pod Security level, which every pod in this suite must pass.
func newNamespace() string {
	GinkgoHelper()
	created := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "test-",
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	Expect(admin.Create(ctx, created)).To(Succeed())
	return created.Name
}

type operator struct {
	activatorURL string
	cache        client.Reader
	log          *gbytes.Buffer
	elected      <-chan struct{}
	stop         func()

	mu     sync.Mutex
	writes []string
}

func startOperator(account string, change func(*workspace.Options), manage ...func(*ctrl.Options)) *operator {
	GinkgoHelper()
	options := workspace.Options{
		Config: &resources.Config{
			DaemonImage: "operator:1", GitImage: "git:1", Domain: "ws.test",
			NetworkPolicy: resources.NetworkConfig{OperatorNamespace: systemNamespace},
		},
		ActivatorService:         types.NamespacedName{Namespace: systemNamespace, Name: "qwen-operator-activator"},
		Role:                     rbacv1.RoleRef{Kind: "ClusterRole", Name: account},
		WakeTimeout:              time.Hour,
		RouteDelay:               100 * time.Millisecond,
		VolumeBindTimeout:        time.Hour,
		MonitorInterval:          time.Hour,
		BackgroundCommandTimeout: time.Hour,
		Resolver:                 fakeResolver{},
		Workers:                  8,
		MaxConcurrentUpgrades:    1,
	}
	if change != nil {
		change(&options)
	}
	o := &operator{}
	cluster := rest.CopyConfig(environment.Config)
	cluster.Impersonate.UserName = "system:serviceaccount:" + systemNamespace + ":" + account
	cluster.Wrap(func(next http.RoundTripper) http.RoundTripper { return writeRecorder{o, next} })
	o.log = gbytes.NewBuffer()
	managerOptions := ctrl.Options{
		Logger:     logr.FromSlogHandler(slog.NewTextHandler(io.MultiWriter(o.log, GinkgoWriter), nil)),
		Scheme:     controllers.NewScheme(),
		Cache:      controllers.NewCacheOptions(options.Namespaces, systemNamespace),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true), RecoverPanic: new(false)},
	}
	for _, apply := range manage {
		apply(&managerOptions)
	}
	manager, err := ctrl.NewManager(cluster, managerOptions)
	Expect(err).NotTo(HaveOccurred())

	ctx, cancel := context.WithCancel(ctx)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	Expect(grant.Setup(ctx, manager, grantOptions)).To(Succeed())
	Expect(workspace.Setup(ctx, manager, options)).To(Succeed())
	Expect(task.Setup(manager, task.Options{Config: options.Config, Workers: 4, StallTimeout: taskStallTimeout, InspectInterval: 100 * time.Millisecond})).To(Succeed())
	Expect(activator.Setup(ctx, manager, listener, activator.DefaultLimits)).To(Succeed())
	stopped := make(chan error)
	go func() { stopped <- manager.Start(ctx) }()
	Expect(manager.GetCache().WaitForCacheSync(ctx)).To(BeTrue())

	o.activatorURL, o.cache, o.elected = "http://"+listener.Addr().String(), manager.GetCache(), manager.Elected()
	o.stop = sync.OnceFunc(func() {
		cancel()
		Expect(<-stopped).To(Succeed())
	})
	return o
}

// restartOperator manages only the current namespace until the spec ends.
func restartOperator(change func(*workspace.Options)) {
	GinkgoHelper()
	currentOperator.stop()
	currentOperator = startOperator("qwen-operator", func(o *workspace.Options) {
		o.Namespaces = []string{namespace}
		change(o)
	})
	DeferCleanup(restoreOperator)
}

func restoreOperator() {
	currentOperator.stop()
	currentOperator = startOperator("qwen-operator", nil)
}

type writeRecorder struct {
	*operator
	next http.RoundTripper
}

func (w writeRecorder) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet {
		w.mu.Lock()
		w.writes = append(w.writes, r.Method+" "+r.URL.Path)
		w.mu.Unlock()
	}
	return w.next.RoundTrip(r)
}

// listWrites lists the write requests, accepted or not, that the operator has sent to the current namespace, as "METHOD path".
func listWrites() []string {
	currentOperator.mu.Lock()
	defer currentOperator.mu.Unlock()
	var own []string
	for _, write := range currentOperator.writes {
		if _, path, ok := strings.Cut(write, "/namespaces/"+namespace+"/"); ok {
			own = append(own, strings.Fields(write)[0]+" "+path)
		}
	}
	return own
}

func expectNoMoreWrites() {
	GinkgoHelper()
	Consistently(listWrites).Should(Equal(listWrites()))
}

func runCommand(program string, args ...string) ([]byte, error) {
	if _, err := os.Stat("../bin/" + program); err == nil {
		program = "../bin/" + program
	}
	output, err := exec.Command(program, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = errors.New(string(exit.Stderr))
	}
	return output, err
}

func renderChart(release string, args ...string) []*unstructured.Unstructured {
	GinkgoHelper()
	output, err := runCommand("helm", append([]string{"template", release, chartDir, "--kube-version=1.34.0", "--namespace", systemNamespace}, args...)...)
	Expect(err).NotTo(HaveOccurred())
	return decodeManifests(output)
}

func decodeManifests(manifests []byte) []*unstructured.Unstructured {
	GinkgoHelper()
	var all []*unstructured.Unstructured
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifests), 4096); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return all
		}
		Expect(err).NotTo(HaveOccurred())
		if len(object.Object) > 0 {
			all = append(all, object)
		}
	}
}

func createObjects(objects []*unstructured.Unstructured) {
	GinkgoHelper()
	for _, object := range objects {
		Expect(admin.Create(ctx, object, client.FieldValidation("Strict"))).To(Succeed())
	}
}
