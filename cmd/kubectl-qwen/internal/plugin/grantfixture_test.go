package plugin_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/yaml"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/controllers/grant"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

const (
	viewerRole    = "qwenworkspace-session-viewer"
	developerRole = "qwenworkspace-developer"
)

// grantFixture is the workspace "shop" with a real daemon, the real grant reconciler and the shipped policy and roles.
type grantFixture struct {
	daemon   *testdaemon.Daemon
	cacheDir string
	// stopOperator also stops the delivery of grants to the daemon.
	stopOperator func()
}

func newGrantFixture(ctx context.Context) *grantFixture {
	GinkgoHelper()
	for _, pattern := range []string{"crd/policies/*.yaml", "rbac/qwenworkspace_*_role.yaml"} {
		paths, err := filepath.Glob("../../../../config/" + pattern)
		Expect(paths, err).NotTo(BeEmpty())
		for _, path := range paths {
			manifest, err := os.ReadFile(path)
			Expect(err).NotTo(HaveOccurred())
			object := &unstructured.Unstructured{}
			Expect(yaml.Unmarshal(manifest, object)).To(Succeed())
			Expect(kube.IgnoreAlreadyExists(api.Create(ctx, object))).To(Succeed())
		}
	}
	grantsFile := testdaemon.NewGrantsFile(GinkgoTB()).Path
	f := &grantFixture{cacheDir: GinkgoT().TempDir(), daemon: testdaemon.Start(GinkgoTB(), testdaemon.Options{Flags: []string{"--grants-file=" + grantsFile}})}
	GinkgoT().Setenv("KUBECACHEDIR", f.cacheDir)
	createRunningWorkspace(f.daemon.URL)
	updateStatus(func(ws *v1alpha1.QwenWorkspace) { ws.Status.GrantsSupported = true })
	f.stopOperator = startGrantOperator(grantsFile)
	DeferCleanup(f.stopOperator)
	By("waiting until the policy is enforced")
	Eventually(func() int { return <-startCommand("login", "shop", "--print").status }).Should(BeZero())
	Expect(api.DeleteAllOf(ctx, &v1alpha1.QwenAccessGrant{}, kube.InNamespace(namespace))).To(Succeed())
	return f
}

// startGrantOperator runs the grant reconciler, and copies the active grants to grantsFile, as the pod's annotation and the kubelet would.
func startGrantOperator(grantsFile string) (stop func()) {
	GinkgoHelper()
	ctrl.SetLogger(GinkgoLogr)
	manager, err := ctrl.NewManager(environment.Config, ctrl.Options{
		Scheme: scheme.Scheme, Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	Expect(err).NotTo(HaveOccurred())
	ctx, cancel := context.WithCancel(context.Background())
	Expect(grant.Setup(ctx, manager, grant.Options{ReviewInterval: 500 * time.Millisecond, RejectionRetention: time.Minute})).To(Succeed())
	var group sync.WaitGroup
	var managerErr error
	group.Go(func() { managerErr = manager.Start(ctx) })
	ws := getWorkspace()
	group.Go(func() {
		for ticks := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-ticks {
			if content, err := grant.EncodeActive(ctx, manager.GetCache(), ws); err == nil && os.WriteFile(grantsFile+".new", []byte(content), 0o600) == nil {
				_ = os.Rename(grantsFile+".new", grantsFile) // The next tick retries.
			}
		}
	})
	return func() {
		cancel()
		group.Wait()
		Expect(managerErr).NotTo(HaveOccurred())
	}
}

// bindClusterRole returns the --kubeconfig flag of a user who has clusterRole through a group.
func bindClusterRole(ctx context.Context, user, clusterRole string) (string, *rbacv1.RoleBinding) {
	GinkgoHelper()
	binding := &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "user-"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole}, Subjects: []rbacv1.Subject{{Kind: "Group", Name: "team-of-" + user}},
	}
	Expect(api.Create(ctx, binding)).To(Succeed())
	flag := "--kubeconfig=" + createKubeconfig(user, "team-of-"+user)
	Eventually(func() int { return <-startCommand("share", "shop", "--list", flag).status }).Should(BeZero())
	return flag, binding
}

func listGrants() ([]v1alpha1.QwenAccessGrant, error) {
	var list v1alpha1.QwenAccessGrantList
	err := api.List(context.Background(), &list, kube.InNamespace(namespace))
	return list.Items, err
}

func (f *grantFixture) getIdentity(token string) (wire.Identity, error) {
	daemon := client.New(client.NewREST(client.Config{Resolver: client.Static(f.daemon.URL, token)}))
	defer daemon.Close()
	return daemon.GetIdentity(context.Background())
}

func (f *grantFixture) listRecordFiles() []string {
	paths, _ := filepath.Glob(filepath.Join(f.cacheDir, "qwen", "*.json"))
	return paths
}
