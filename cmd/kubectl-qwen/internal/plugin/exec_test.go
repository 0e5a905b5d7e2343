package plugin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/coder/websocket"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/client-go/rest"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cluster"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// fakeKubelet is a proxy for the API server that serves pods/exec itself, because envtest runs no containers.
type fakeKubelet struct {
	apiServer http.Handler
	// daemonPath replaces cluster.DaemonPath in each command, which runs in workDir.
	daemonPath, workDir string
}

func (k *fakeKubelet) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if !strings.HasSuffix(request.URL.Path, "/exec") {
		k.apiServer.ServeHTTP(w, request)
		return
	}
	defer GinkgoRecover()
	Expect(request.URL.Query().Get("container")).To(Equal(v1alpha1.ContainerName))
	args := request.URL.Query()["command"]
	for i := range args {
		args[i] = strings.Replace(args[i], cluster.DaemonPath, k.daemonPath, 1)
	}
	var stdout, stderr bytes.Buffer
	cmd, status := exec.Command(args[0], args[1:]...), metav1.Status{Status: metav1.StatusSuccess}
	cmd.Dir, cmd.Stdout, cmd.Stderr = k.workDir, &stdout, &stderr
	if cmd.Run() != nil {
		exitCode := metav1.StatusCause{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(cmd.ProcessState.ExitCode())}
		status = metav1.Status{
			Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{exitCode}},
		}
	}
	conn := testutil.Must(websocket.Accept(w, request, &websocket.AcceptOptions{Subprotocols: []string{remotecommand.StreamProtocolV5Name}}))
	defer conn.Close(websocket.StatusNormalClosure, "")
	// Each message starts with its channel: 1 is stdout, 2 is stderr and 3 is the status.
	for i, data := range [][]byte{stdout.Bytes(), stderr.Bytes(), testutil.Must(json.Marshal(status))} {
		Expect(conn.Write(request.Context(), websocket.MessageBinary, append([]byte{byte(i + 1)}, data...))).To(Succeed())
	}
}

var _ = Describe("a workspace that is not Ready", func() {
	var (
		kubelet              *fakeKubelet
		pod                  *corev1.Pod
		localDir, kubeconfig string
	)
	setContainerState := func(state corev1.ContainerState) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{
			{Name: "credential-proxy", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
			{Name: v1alpha1.ContainerName, State: state},
		}
		Expect(api.Status().Update(context.Background(), pod)).To(Succeed())
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}

	BeforeEach(func(ctx context.Context) {
		apiServer := httputil.NewSingleHostReverseProxy(testutil.Must(url.Parse(environment.Config.Host)))
		apiServer.Transport = testutil.Must(rest.TransportFor(environment.Config))
		kubelet = &fakeKubelet{apiServer: apiServer, daemonPath: testdaemon.BuildDaemon(GinkgoTB()), workDir: GinkgoT().TempDir()}
		kubeconfig = "--kubeconfig=" + createTempFile(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
			"clusters": [{"name": "c", "cluster": {"server": "`+startServer(kubelet, (*httptest.Server).Start).URL+`"}}]}`)
		testutil.WriteFile(GinkgoTB(), filepath.Join(kubelet.workDir, "file"), "from the agent\n")
		localDir = GinkgoT().TempDir()
		Expect(exec.Command("git", "init", localDir).Run()).To(Succeed())

		createRunningWorkspace("")
		setPhase(v1alpha1.PhaseFailed, "AgentFailed", "the agent exited")
		owner := metav1.NewControllerRef(getWorkspace(), v1alpha1.GroupVersion.WithKind(v1alpha1.Kind))
		pod = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "shop", OwnerReferences: []metav1.OwnerReference{*owner}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: v1alpha1.ContainerName, Image: "a"}, {Name: "credential-proxy", Image: "b"}}},
		}
		Expect(api.Create(ctx, pod)).To(Succeed())
	})

	It("serves shell, diff and pull while its container runs", func() {
		setContainerState(running)
		Expect(startCommand("shell", "shop", kubeconfig, "--", "sh", "-c", "cat file; exit 7").expectExit(7)).To(Equal("from the agent\n"))
		Expect(runSuccessfully("diff", "shop", kubeconfig)).To(ContainSubstring("+from the agent"))
		Expect(runSuccessfully("pull", "shop", kubeconfig, "--dir", localDir)).To(ContainSubstring("1 file changed"))
		Expect(os.ReadFile(filepath.Join(localDir, "file"))).To(BeEquivalentTo("from the agent\n"))
		startCommand("diff", "shop", kubeconfig, "--base=none").expectError(`changes of workspace "shop": the workspace has no commit none`)
	})

	It("waits for its container, although the status does not change", func() {
		setContainerState(waiting)
		startCommand("diff", "shop", kubeconfig).expectError("not ready, AgentFailed (the agent exited)")

		setPhase(v1alpha1.PhaseStarting, v1alpha1.ReasonStarting, "")
		diff := startCommand("diff", "shop", kubeconfig)
		Eventually(diff.err).Should(gbytes.Say("shop: Starting"))
		setContainerState(running)
		Expect(diff.expectExit(0)).To(ContainSubstring("+from the agent"))
	})

	It("names the missing permission to get pods", func(ctx context.Context) {
		restricted, _ := createUserWithAccess(ctx, "get", "qwenworkspaces")
		startCommand("shell", "shop", "--kubeconfig", restricted).expectError("AgentFailed", "permission to get pods")
	})

	It("explains how to upgrade a daemon that has no snapshot command", func() {
		setContainerState(running)
		kubelet.daemonPath = createTempFile("#!/bin/sh\necho 'Error: unknown command \"snapshot\" for \"qwend\"' >&2; exit 1\n")
		Expect(os.Chmod(kubelet.daemonPath, 0o700)).To(Succeed())
		startCommand("pull", "shop", kubeconfig, "--dir", localDir).expectError("older than this plugin", "upgrade the operator")
	})
})
