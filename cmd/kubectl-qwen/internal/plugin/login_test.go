package plugin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

func beGrantOf(user string, role v1alpha1.GrantRole) OmegaMatcher {
	return And(HaveField("Spec.User", user), HaveField("Spec.Role", role))
}

var _ = Describe("logging in", func() {
	var f *grantFixture
	BeforeEach(func(ctx context.Context) { f = newGrantFixture(ctx) })

	It("happens once for concurrent commands, with the user's highest role, and again after a revocation", func(ctx context.Context) {
		alice, _ := bindClusterRole(ctx, "alice", developerRole)
		var prompts []*process
		for range 4 {
			prompts = append(prompts, startCommand("prompt", "shop", "hello", "-o=json", alice))
		}
		for _, prompt := range prompts {
			Expect(prompt.expectExit(0)).To(ContainSubstring(`"user":"alice"`))
			Expect(prompt.getStderr()).To(BeEmpty())
		}
		Expect(listGrants()).To(ConsistOf(beGrantOf("alice", v1alpha1.GrantRoleDeveloper)))
		Expect(f.daemon.Output()).NotTo(ContainSubstring(`"outcome":"denied"`))
		Expect(f.listRecordFiles()).To(HaveLen(1))
		Expect(os.Stat(f.listRecordFiles()[0])).To(HaveField("Mode()", os.FileMode(0o600)))
		Expect(os.Stat(filepath.Join(f.cacheDir, "qwen"))).To(HaveField("Mode()", os.ModeDir|0o700))

		_, token, _ := strings.Cut(strings.TrimSpace(runSuccessfully("open", "shop", "--print", alice)), "#token=")
		Expect(f.getIdentity(token)).To(HaveField("User", "alice"))

		Expect(api.DeleteAllOf(ctx, &v1alpha1.QwenAccessGrant{}, kube.InNamespace(namespace))).To(Succeed())
		runSuccessfully("sessions", "shop", alice)
		Expect(listGrants()).To(HaveLen(1))
	})

	It("works with an exec plugin, whose credential is not stored", func(ctx context.Context) {
		Expect(api.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "robot"}})).To(Succeed())
		request, err := kubernetes.NewForConfigOrDie(environment.Config).CoreV1().ServiceAccounts(namespace).
			CreateToken(ctx, "robot", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		Expect(err).NotTo(HaveOccurred())
		const apiVersion = "client.authentication.k8s.io/v1"
		kubeconfig, err := clientcmd.LoadFromFile(createKubeconfig("unused"))
		Expect(err).NotTo(HaveOccurred())
		kubeconfig.AuthInfos[kubeconfig.Contexts[kubeconfig.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: apiVersion, InteractiveMode: clientcmdapi.NeverExecInteractiveMode, Command: "cat",
			Args: []string{createTempFile(fmt.Sprintf(`{"apiVersion":%q,"kind":"ExecCredential","status":{"token":%q}}`, apiVersion, request.Status.Token))},
		}}
		path := createTempFile("")
		Expect(clientcmd.WriteToFile(*kubeconfig, path)).To(Succeed())
		_, binding := bindClusterRole(ctx, "robot", developerRole)
		binding.Subjects[0].Name = "system:serviceaccounts:" + namespace
		Expect(api.Update(ctx, binding)).To(Succeed())

		Eventually(func() int { return <-startCommand("sessions", "shop", "--kubeconfig", path).status }).Should(BeZero())
		Expect(listGrants()).To(ConsistOf(beGrantOf("system:serviceaccount:"+namespace+":robot", v1alpha1.GrantRoleDeveloper)))
		Expect(os.ReadFile(f.listRecordFiles()[0])).NotTo(ContainSubstring(request.Status.Token))
	})

	It("lets a viewer watch but not act, and never suggests the Secret", func(ctx context.Context) {
		runSuccessfully("prompt", "shop", "hello")
		bob, binding := bindClusterRole(ctx, "bob", viewerRole)
		Expect(runSuccessfully("attach", "shop", bob)).To(ContainSubstring("echo: hello"))
		Expect(listGrants()).To(ConsistOf(beGrantOf("admin", v1alpha1.GrantRoleDeveloper), beGrantOf("bob", v1alpha1.GrantRoleViewer)))
		expectError := func(command, expectedMessage string) {
			GinkgoHelper()
			failed := startCommand(append(strings.Fields(command), bob)...)
			failed.expectError(expectedMessage)
			Expect(strings.ToLower(failed.getStderr())).NotTo(ContainSubstring("secret"))
		}
		expectError("prompt shop hello", "ClusterRole qwenworkspace-developer")
		expectError("login shop --role=developer", `"bob" has no developer role`)
		expectError("share shop --with=dana --role=developer", `"bob" has no developer role`)
		expectError("token shop", "kubectl qwen login shop")

		updateStatus(func(ws *v1alpha1.QwenWorkspace) { ws.Status.Host = "" })
		expectError("share shop --with=dana", "spec.expose")
		expectError("sessions shop", "spec.expose")

		createUserWithAccess(ctx, "get", "qwenworkspaces")
		Expect(api.Delete(ctx, binding)).To(Succeed())
		Eventually(listGrants).Should(HaveLen(1))
		startCommand("sessions", "shop", "--as=alice").expectError(`"alice" has no role`, "qwenworkspace-session-viewer or qwenworkspace-developer")
	})

	It("is skipped by a user who may only read the Secret, or only be a viewer besides", func(ctx context.Context) {
		alice, _ := createUserWithAccess(ctx, "get", "qwenworkspaces", "secrets")
		withViewerRole, _ := bindClusterRole(ctx, "alice", viewerRole)
		for _, flag := range []string{"--kubeconfig=" + alice, withViewerRole} {
			prompt := startCommand("prompt", "shop", "hello", "-o=json", flag)
			Expect(prompt.expectExit(0)).To(ContainSubstring(`"user":"token"`))
			Expect(prompt.getStderr()).To(BeEmpty())
		}
		Expect(listGrants()).To(BeEmpty())
	})

	It("is not needed again while the operator is down, and then falls back to the Secret with a warning", func(ctx context.Context) {
		alice, _ := bindClusterRole(ctx, "alice", developerRole)
		bob, _ := bindClusterRole(ctx, "bob", viewerRole)
		runSuccessfully("login", "shop", alice)
		f.stopOperator()
		runSuccessfully("prompt", "shop", "hello", alice)

		withSecret, withoutSecret := startCommand("sessions", "shop"), startCommand("sessions", "shop", bob)
		withSecret.expectExit(0)
		Expect(withSecret.getStderr()).To(MatchRegexp(`\Awarning: using the workspace token.*operator is running\n\z`))
		withoutSecret.expectError("check that the operator is running")
		Expect(listGrants()).To(ConsistOf(beGrantOf("alice", v1alpha1.GrantRoleDeveloper)))
	})

	It("keeps the role of login, and prints a separate token", func() {
		runSuccessfully("login", "shop", "--role=viewer")
		token := strings.TrimSpace(runSuccessfully("login", "shop", "--print", "--ttl=720h"))
		Expect(f.getIdentity(token)).To(And(HaveField("User", "admin"), HaveField("Role", wire.RoleDeveloper),
			HaveField("ExpiresAt", BeTemporally("~", time.Now().Add(720*time.Hour), 2*time.Minute))))
		startCommand("prompt", "shop", "hello").expectError("kubectl qwen login --role developer")
		runSuccessfully("login", "shop")
		runSuccessfully("prompt", "shop", "hello")
		startCommand("login", "shop", "--ttl=721h").expectError("--ttl must be between")
	})

	It("replaces a record that is damaged or of another version, and works without a writable directory", func() {
		runSuccessfully("login", "shop", "--role=viewer")
		for _, content := range []string{`{"version":1,"cred`, `{"version":2,"role":"viewer","credentials":{}}`} {
			Expect(os.WriteFile(f.listRecordFiles()[0], []byte(content), 0o600)).To(Succeed())
			runSuccessfully("prompt", "shop", "hello")
		}
		Expect(listGrants()).To(HaveLen(3))

		prompt := startCommand("prompt", "shop", "hello", "--cache-dir="+createTempFile(""))
		prompt.expectExit(0)
		Expect(prompt.getStderr()).To(MatchRegexp(`\Awarning: cannot save the login.*\n\z`))
		Expect(listGrants()).To(HaveLen(4))
	})

	It("stays within the user's limit by deleting the oldest login, but no link", func() {
		runSuccessfully("sessions", "shop")
		for index := range v1alpha1.MaxGrantsPerUser - 1 {
			runSuccessfully("share", "shop", fmt.Sprint("--with=guest-", index))
		}
		runSuccessfully("sessions", "shop", "--cache-dir="+GinkgoT().TempDir())
		runSuccessfully("share", "shop", "--with=last")
		Expect(listGrants()).To(And(HaveLen(v1alpha1.MaxGrantsPerUser), HaveEach(HaveField("Spec.SharedWith", Not(BeEmpty())))))
		startCommand("share", "shop", "--with=excess").expectError("UserLimitExceeded", "20 grants")
	})

	It("is renewed under connect, attach and forward, during a turn that outlasts several grants", func(ctx context.Context) {
		alice, _ := bindClusterRole(ctx, "alice", developerRole)
		runSuccessfully("login", "shop", "--ttl=8s", alice)
		in, editor := io.Pipe()
		DeferCleanup(editor.Close)
		connect := startWithStreams(genericiooptions.IOStreams{In: in}, "connect", "shop", alice)
		fmt.Fprintln(editor, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}`)
		Eventually(connect.out).Should(gbytes.Say(`"id":1,"result"`))
		fmt.Fprintf(editor, `{"jsonrpc":"2.0","id":2,"method":"session/new","params":{"cwd":%q,"mcpServers":[]}}`+"\n", GinkgoT().TempDir())
		Eventually(connect.out).Should(gbytes.Say(`"id":2,"result"`))
		var list wire.SessionList
		Expect(json.Unmarshal([]byte(runSuccessfully("sessions", "shop", "-o=json", alice)), &list)).To(Succeed())
		gate := filepath.Join(GinkgoT().TempDir(), "gate")
		fmt.Fprintf(editor, `{"jsonrpc":"2.0","id":3,"method":"session/prompt","params":{"sessionId":%q,"prompt":[{"type":"text","text":%q}]}}`+"\n",
			list.Sessions[0].SessionID, "@say started\n@wait "+gate+"\n@say finished")
		Eventually(connect.out).Should(gbytes.Say("started"))
		attach := startCommand("attach", "shop", alice)
		Eventually(attach.out).Should(gbytes.Say("started"))
		server := startServer(http.NotFoundHandler(), (*httptest.Server).Start)
		forward := startCommand("forward", "shop", fmt.Sprint(":", server.Listener.Addr().(*net.TCPAddr).Port), alice)
		Eventually(forward.out).Should(gbytes.Say("->"))

		for range 2 {
			current, err := listGrants()
			Expect(current, err).NotTo(BeEmpty())
			for _, expiring := range current {
				Eventually(listGrants).Should(And(Not(BeEmpty()), Not(ContainElement(HaveField("ObjectMeta.UID", expiring.UID)))))
			}
		}
		Expect(http.Get("http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(string(forward.out.Contents())))).To(HaveHTTPStatus(http.StatusNotFound))
		Expect(os.WriteFile(gate, nil, 0o600)).To(Succeed())
		Eventually(connect.out).Should(gbytes.Say(`(?s)finished.*"id":3,"result":\{.*end_turn`))
		Expect(strings.Count(string(connect.out.Contents()), `"text":"started"`)).To(Equal(1))
		Expect(attach.expectExit(0)).To(HaveSuffix("startedfinished\n"))
	})

	It("ends a running command when the user loses the role", func(ctx context.Context) {
		runSuccessfully("prompt", "shop", "hello")
		createUserWithAccess(ctx, "get", "qwenworkspaces")
		alice, binding := bindClusterRole(ctx, "alice", viewerRole)
		attach := startCommand("attach", "shop", "--follow", alice)
		Eventually(attach.out).Should(gbytes.Say("echo: hello"))
		Expect(api.Delete(ctx, binding)).To(Succeed())
		attach.expectExit(1)
		Expect(attach.getStderr()).To(ContainSubstring(`"alice" has no role`))
	})
})

var _ = Describe("share", func() {
	It("prints a link under the sharer's name, which can be listed and revoked", func(ctx context.Context) {
		f := newGrantFixture(ctx)
		alice, _ := bindClusterRole(ctx, "alice", developerRole)
		bob, _ := bindClusterRole(ctx, "bob", viewerRole)
		createLink := func(args ...string) string {
			GinkgoHelper()
			token, ok := strings.CutPrefix(strings.TrimSpace(runSuccessfully(append([]string{"share", "shop"}, args...)...)), f.daemon.URL+"/#token=")
			Expect(ok).To(BeTrue())
			return token
		}
		fromAlice, fromBob := createLink("--with=Dana <QA>, é", alice), createLink("--with=Dana <QA>, é", "--ttl=1h", bob)
		Expect(f.getIdentity(fromAlice)).To(And(HaveField("Actor", wire.Actor{User: "alice", SharedWith: "Dana <QA>, é"}),
			HaveField("Role", wire.RoleViewer), HaveField("ExpiresAt", BeTemporally("~", time.Now().Add(8*time.Hour), 2*time.Minute))))
		Expect(f.getIdentity(createLink("--with=erik", "--role=developer", alice))).To(HaveField("Role", wire.RoleDeveloper))
		runSuccessfully("sessions", "shop", alice)
		Expect(strings.Split(strings.TrimSpace(runSuccessfully("share", "shop", "--list", bob)), "\n")).To(ConsistOf(HavePrefix("GRANT"),
			MatchRegexp(`Dana <QA>, é +alice +viewer +7h`), MatchRegexp(`é +bob +viewer +59m`), MatchRegexp(`erik +alice +developer`)))

		runSuccessfully("share", "shop", "--revoke=Dana <QA>, é", alice)
		Eventually(func() error { _, err := f.getIdentity(fromAlice); return err }).Should(MatchError(ContainSubstring("Unauthorized")))
		Expect(f.getIdentity(fromBob)).To(HaveField("User", "bob"))

		var list v1alpha1.QwenAccessGrantList
		Expect(json.Unmarshal([]byte(runSuccessfully("share", "shop", "--list", "-o=json")), &list)).To(Succeed())
		var ofAlice v1alpha1.QwenAccessGrant
		Expect(list.Items).To(ContainElement(HaveField("Spec.SharedWith", "erik"), &ofAlice))
		startCommand("share", "shop", "--revoke=erik", bob).expectError(`no link with the label "erik"`)
		startCommand("share", "shop", "--revoke="+ofAlice.Name, bob).expectError("requires the verb deletecollection")
		runSuccessfully("share", "shop", "--revoke="+ofAlice.Name)

		startCommand("share", "shop", "--with=a\nb").expectError("--with must be 1 to 64 printable characters")
		startCommand("share", "shop").expectError("with", "list", "revoke")
	})
})
