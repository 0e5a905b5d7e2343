package plugin_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// createUserWithAccess returns the kubeconfig of a user who has verb on resources, which must
// include qwenworkspaces.
func createUserWithAccess(ctx context.Context, verb string, resources ...string) (string, *rbacv1.RoleBinding) {
	GinkgoHelper()
	name := metav1.ObjectMeta{Namespace: namespace, Name: "user"}
	binding := &rbacv1.RoleBinding{ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "user"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "alice"}}}
	Expect(api.Create(ctx, &rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: resources, Verbs: []string{verb}}}})).To(Succeed())
	Expect(api.Create(ctx, binding)).To(Succeed())
	kubeconfig := createKubeconfig("alice")
	Eventually(func() int { return <-startCommand("editor", "zed", "shop", "--kubeconfig", kubeconfig).status }).Should(BeZero())
	return kubeconfig, binding
}

func startServer(handler http.Handler, start func(*httptest.Server)) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	start(server)
	DeferCleanup(server.Close)
	return server
}

var _ = Describe("an error is one line with the cause and the remedy:", func() {
	It("an unknown workspace", func() {
		for _, command := range []string{"prompt shop hello", "sessions shop", "attach shop", "token shop", "suspend shop", "resume shop", "shell shop", "diff shop", "open shop", "editor zed shop"} {
			startCommand(strings.Fields(command)...).expectError(`no workspace "shop" in namespace "`+namespace, "kubectl qwen list")
		}
	})

	It("missing RBAC", func(ctx context.Context) {
		createRunningWorkspace("")
		unprivileged := createKubeconfig("unprivileged")
		startCommand("list", "--kubeconfig", unprivileged).expectError(`User "unprivileged" cannot list`, "ask an administrator for permission to list qwenworkspaces")
		startCommand("prompt", "shop", "hello", "--kubeconfig", unprivileged).expectError("ask an administrator for permission to get qwenworkspaces")

		alice, _ := createUserWithAccess(ctx, "get", "qwenworkspaces")
		startCommand("prompt", "shop", "hello", "--kubeconfig", alice).expectError("accepts no grants yet", "earlier release")
		startCommand("token", "shop", "--kubeconfig", alice).expectError("may not read the token", "kubectl qwen login shop")
		startCommand("token", "shop", "--rotate", "--kubeconfig", alice).expectError("cannot patch", "ask an administrator to rotate the token")
		startCommand("prompt", "shop", "hello", "--kubeconfig", alice, "--token-file", createTempFile("token")).expectError("for permission to get and create pods/portforward", "spec.expose")
		startCommand("shell", "shop", "--kubeconfig", alice).expectError("for permission to get and create pods/exec")
		setPhase(v1alpha1.PhaseSleeping, v1alpha1.ReasonSleeping, "")
		startCommand("diff", "shop", "--kubeconfig", alice).expectError("for permission to patch qwenworkspaces")
	})

	It("a workspace that is not Ready", func() {
		createRunningWorkspace("")
		setPhase(v1alpha1.PhaseFailed, v1alpha1.ReasonImagePullFailed, "manifest unknown")
		for _, command := range []string{"prompt shop hello", "diff shop"} {
			startCommand(strings.Fields(command)...).expectError("not ready, ImagePullFailed (manifest unknown)", "kubectl describe qwenworkspace shop")
		}

		setPhase(v1alpha1.PhaseStarting, v1alpha1.ReasonVolumeUnbound, "no storage class")
		waiting := startCommand("sessions", "shop", "--outage-limit=2s")
		waiting.expectExit(1)
		Expect(waiting.getStderr()).To(ContainSubstring(`error: workspace "shop" is still VolumeUnbound (no storage class): see`))

		runSuccessfully("suspend", "shop", "--wait=false")
		setPhase(v1alpha1.PhaseSuspended, v1alpha1.ReasonSuspended, "")
		startCommand("prompt", "shop", "hello").expectError("is suspended", "kubectl qwen resume shop")
	})

	It("a wrong token", func(ctx context.Context) {
		daemon := testdaemon.Start(GinkgoTB(), testdaemon.Options{})
		file := createTempFile("wrong")
		startCommand("prompt", "--url", daemon.URL, "--token-file", file, "hello").expectError("rejected the token in "+file, "kubectl qwen login")
		createRunningWorkspace(daemon.URL)
		Expect(api.Update(ctx, newTokenSecret("wrong"))).To(Succeed())
		startCommand("sessions", "shop").expectError("rejected the token in its Secret", "operator")
	})

	It("an untrusted certificate", func() {
		daemonURL, err := url.Parse(testdaemon.Start(GinkgoTB(), testdaemon.Options{}).URL)
		Expect(err).NotTo(HaveOccurred())
		tlsProxy := startServer(httputil.NewSingleHostReverseProxy(daemonURL), (*httptest.Server).StartTLS)
		createRunningWorkspace(tlsProxy.URL)
		startCommand("prompt", "shop", "hello").expectError(`certificate of workspace "shop" is not trusted`, "unknown authority", "--ca-file")
		startCommand("list", "--server", tlsProxy.URL).expectError("certificate of the cluster", "certificate-authority in your kubeconfig")

		authority := createTempFile(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tlsProxy.Certificate().Raw})))
		Expect(runSuccessfully("prompt", "shop", "--ca-file", authority, "hello")).To(Equal("echo: hello\n"))
	})

	It("a URL of another server, or of none", func() {
		other := startServer(http.NotFoundHandler(), (*httptest.Server).Start)
		createRunningWorkspace(other.URL)
		startCommand("list", "--server", other.URL).expectError("has no QwenWorkspace resource", "install the operator")
		startCommand("sessions", "shop", "--outage-limit=2s").expectError("404", "Ingress", "--port-forward")
		other.Close()
		startCommand("list", "--server", other.URL).expectError("cannot reach the cluster", "connection refused")
		startCommand("sessions", "--url", other.URL, "--token-file", createTempFile("token"), "--outage-limit=1s").expectError("cannot reach "+other.URL, "connection refused")
	})

	It("for an editor, in the response to initialize", func() {
		in, editor := io.Pipe()
		DeferCleanup(editor.Close)
		connect := startWithStreams(genericiooptions.IOStreams{In: in}, "connect", "shop")
		fmt.Fprintln(editor, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}`)
		Expect(connect.expectExit(1)).To(MatchRegexp(`\A\{.*"id":1,"error".*no workspace .*kubectl qwen list.*\}\n\z`))
		Expect(connect.getStderr()).To(MatchRegexp(`\Aerror: there is no workspace .*\n\z`))
	})

	It("no kubeconfig", func() {
		startCommand("list", "--kubeconfig", createTempFile("")).expectError("no cluster is configured", "KUBECONFIG")
	})

	DescribeTable("an invalid command line", func(command string, substrings ...string) {
		startCommand(strings.Fields(command)...).expectError(substrings...)
	},
		Entry(nil, "prompt", "a workspace name or --url is required"),
		Entry(nil, "prompt shop", "the prompt is empty"),
		Entry(nil, "prompt shop \xff", "not UTF-8"),
		Entry(nil, "prompt shop --session= hello", "--session is empty"),
		Entry(nil, "shell shop ls", `unexpected argument "ls"`, "kubectl qwen shell --help"),
		Entry(nil, "list -o xml", "must be one of json, yaml"),
		Entry(nil, "editor shop", "must be an editor (zed, "),
		Entry(nil, "editor zed --url http://127.0.0.1", "--token-file"),
		Entry(nil, "sessions --url 127.0.0.1", "must have the form https://"),
		Entry(nil, "sessions --url http://127.0.0.1", "set QWEN_SERVER_TOKEN"),
		Entry(nil, "sessions --url http://127.0.0.1/#token="+testdaemon.Token, "no user, query or fragment"),
		Entry(nil, "sessions --url http://127.0.0.1 --token "+testdaemon.Token, "kubectl's flag"),
		Entry(nil, "create Shop_1", "lowercase"),
		Entry(nil, "create shop --model m", "--model-url"),
		Entry(nil, "create shop --context-window 1000", "--model-url"),
		Entry(nil, "create shop --no-proxy .example.com", "requires --http-proxy"),
		Entry(nil, "create shop --http-proxy http://me:"+testdaemon.Token+"@proxy.example.com", "must not contain a password"),
		Entry(nil, "create shop --setup-timeout soon", "--setup-timeout must be 0 or a duration"),
		Entry(nil, "sessions shop --delete=", "--delete is empty"),
		Entry(nil, "create shop --storage lots", "such as 20Gi"),
		Entry(nil, "create shop --host shop.example.com", "a host"),
		Entry(nil, "create shop https://me:"+testdaemon.Token+"@example.com/shop.git", "--git-secret"),
	)
})
