package controllers_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
)

// fakeDaemon simulates qwend for one pod, on its own loopback address.
type fakeDaemon struct {
	pod     *corev1.Pod
	servers []*http.Server

	mu          sync.Mutex
	activity    wire.Activity
	lastActive  time.Time
	polls       int
	prompts     []string
	needsResync bool
	draining    bool
	// racingTurns is the number of turns that begin immediately before the daemon reads a stop request.
	racingTurns int
	retained    wire.RetainedCredentials
}

// runPod starts the workspace's pod as a kubelet would, and waits for the status to follow.
func runPod(name string) *fakeDaemon {
	GinkgoHelper()
	d := startDaemon(name)
	d.reportReadiness(corev1.ConditionTrue)
	pollStatus(name).Should(havePhase(v1alpha1.PhaseRunning))
	Eventually(d.getPollCount).ShouldNot(BeZero(), "the operator polls each pod that becomes ready")
	return d
}

func startDaemon(name string) *fakeDaemon {
	GinkgoHelper()
	d := &fakeDaemon{pod: waitForObject[corev1.Pod](name), lastActive: time.Now()}
	d.pod.Status.PodIP = fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(250), rand.IntN(250), 1+rand.IntN(250))
	for port, handler := range map[int]http.HandlerFunc{v1alpha1.APIPort: d.serveAPI, v1alpha1.AdminPort: d.serveAdmin} {
		listener, err := net.Listen("tcp", fmt.Sprintf("%s:%d", d.pod.Status.PodIP, port))
		Expect(err).NotTo(HaveOccurred())
		server := &http.Server{Handler: handler}
		d.servers = append(d.servers, server)
		go func() { _ = server.Serve(listener) }()
	}
	DeferCleanup(d.exitProcess)
	return d
}

// exitProcess completes the requests in progress, as qwend does. The activator cannot
// retry a request whose connection is closed after the daemon has read its body.
func (d *fakeDaemon) exitProcess() {
	for _, server := range d.servers {
		Expect(server.Shutdown(ctx)).To(Succeed())
	}
}

func (d *fakeDaemon) reportReadiness(ready corev1.ConditionStatus) {
	GinkgoHelper()
	status := corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: d.pod.Status.PodIP,
		Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, {Type: corev1.PodReady, Status: ready}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: v1alpha1.ContainerName, State: corev1.ContainerState{
			Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-time.Minute))},
		}}},
	}
	for _, container := range d.pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses,
			corev1.ContainerStatus{Name: container.Name, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}})
	}
	setPodStatus(d.pod.Name, status)
}

func setPodStatus(name string, status corev1.PodStatus) {
	GinkgoHelper()
	pod := waitForObject[corev1.Pod](name)
	patch := client.MergeFrom(pod.DeepCopy())
	status.QOSClass = pod.Status.QOSClass
	pod.Status = status
	Expect(admin.Status().Patch(ctx, pod, patch)).To(Succeed())
}

func (d *fakeDaemon) withLock(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func (d *fakeDaemon) setTurns(turns int) {
	d.withLock(func() { d.activity.Turns, d.activity.Busy, d.lastActive = turns, turns > 0, time.Now() })
}

func (d *fakeDaemon) setBackgroundCommands(count int) {
	d.withLock(func() { d.activity.BackgroundCommands, d.activity.Busy, d.lastActive = count, count > 0, time.Now() })
}

func (d *fakeDaemon) setSetup(status wire.SetupStatus) {
	d.withLock(func() { d.activity.Setup = &status })
}

func (d *fakeDaemon) getPollCount() (polls int) {
	d.withLock(func() { polls = d.polls })
	return polls
}

func (d *fakeDaemon) listPrompts() (prompts []string) {
	d.withLock(func() { prompts = append(prompts, d.prompts...) })
	return prompts
}

// readStopRequest returns what the downward API would have written to the daemon's file.
func (d *fakeDaemon) readStopRequest() string {
	pod := &corev1.Pod{}
	if admin.Get(ctx, client.ObjectKeyFromObject(d.pod), pod) != nil {
		return ""
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.needsResync && pod.Annotations[v1alpha1.AnnotationResync] == "" {
		return ""
	}
	return pod.Annotations[v1alpha1.AnnotationStopRequest]
}

func (d *fakeDaemon) getRetainedCredentials() (retained wire.RetainedCredentials) {
	d.withLock(func() { retained = d.retained })
	return retained
}

func (d *fakeDaemon) serveAdmin(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == wire.PathRetainedCredentials {
		var retained wire.RetainedCredentials
		if body, _ := io.ReadAll(r.Body); wire.Unmarshal(body, &retained) == nil {
			d.withLock(func() { d.retained = retained })
		}
		return
	}
	request := d.readStopRequest()
	d.withLock(func() {
		d.polls++
		if request != "" && d.racingTurns > 0 {
			d.activity.Turns, d.activity.Busy, d.racingTurns = d.racingTurns, true, 0
		}
		activity := d.activity
		activity.IdleMs = time.Since(d.lastActive).Milliseconds()
		if request != "" {
			activity.Stop = &wire.StopStatus{Request: request, Ready: activity.Turns == 0}
		}
		httpapi.WriteJSON(w, http.StatusOK, wire.MustMarshal(activity))
	})
}

func (d *fakeDaemon) serveAPI(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	request := d.readStopRequest()
	d.withLock(func() {
		d.lastActive = time.Now()
		if r.URL.Path == "/prompt" {
			if d.draining || request != "" && d.activity.Turns == 0 {
				httpapi.WriteError(w, wire.Errorf(wire.CodeDaemonDraining, "draining"))
				return
			}
			d.prompts = append(d.prompts, string(body))
		}
		fmt.Fprint(w, d.pod.UID)
	})
}

// evictPod leaves the pod terminating, because the API server keeps a bound pod until its kubelet confirms the deletion.
func (d *fakeDaemon) evictPod() {
	GinkgoHelper()
	binding := &corev1.Binding{ObjectMeta: newObjectMeta(d.pod.Name), Target: corev1.ObjectReference{Kind: "Node", Name: "node"}}
	Expect(admin.SubResource("binding").Create(ctx, d.pod.DeepCopy(), binding)).To(Succeed())
	d.withLock(func() { d.draining = true })
	deleteObject[corev1.Pod](d.pod.Name)
}

func (d *fakeDaemon) finishTerminating() {
	GinkgoHelper()
	d.exitProcess()
	Expect(admin.Delete(ctx, d.pod.DeepCopy(), client.GracePeriodSeconds(0))).To(Succeed())
}

// runReplacementPod waits for the pod to be replaced, and runs the new pod.
func (d *fakeDaemon) runReplacementPod() *fakeDaemon {
	GinkgoHelper()
	pollObject[corev1.Pod](d.pod.Name).Should(beReplacementOf(d.pod))
	d.exitProcess()
	return runPod(d.pod.Name)
}
