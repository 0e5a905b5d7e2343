//go:build bench

package operator

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/apiserver"
)

const (
	root = "../../.."
	// clients is the benchmark's own concurrency, and equals the operator's workers.
	clients   = 16
	readyPod  = `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`
	maxWrites = 7
)

var (
	workspaces = flag.Int("workspaces", 300, "how many workspaces to create at once")
	withPlain  = flag.Bool("plain", true, "also time a plain client, which triples the run")
)

func TestCreateWorkspaces(t *testing.T) {
	count, idleDuration := *workspaces, 10*time.Second
	if testing.Short() {
		count, idleDuration = 20, time.Second
	}
	c := startCluster(t)

	// The plain client runs before and after, so that neither side gets the warm or the empty server.
	var plain time.Duration
	timePlain := func(namespace string) {
		if *withPlain {
			plain += c.measureCreationTime(namespace, count, c.createPlain) / 2
		}
	}
	timePlain("plain-before")
	process := startOperator(t, c.environment, "operator")
	idle := process.takeSample()
	elapsed := c.measureCreationTime("operator", count, nil)
	process.waitUntil(func(s sample) bool { return s.pending == 0 }) // Each final status write triggers one more reconcile.
	busy := process.takeSample()
	time.Sleep(idleDuration)
	afterIdle := process.takeSample()
	process.stop()
	timePlain("plain-after")

	each := float64(count)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Workspaces\t%d\n", count)
	fmt.Fprintf(table, "All ready after\t%.1f s\n", elapsed.Seconds())
	if *withPlain {
		fmt.Fprintf(table, "A plain client, same objects\t%.1f s\n", plain.Seconds())
		fmt.Fprintf(table, "Ratio\t%.2f\n", elapsed.Seconds()/plain.Seconds())
	}
	fmt.Fprintf(table, "API writes each\t%.2f\n", (busy.writes-idle.writes)/each)
	fmt.Fprintf(table, "API reads each\t%.2f\n", (busy.reads-idle.reads)/each)
	fmt.Fprintf(table, "Reconciles each\t%.1f\n", (busy.reconciles-idle.reconciles)/each)
	fmt.Fprintf(table, "CPU each\t%.1f ms\n", (busy.cpuSeconds-idle.cpuSeconds)*1000/each)
	fmt.Fprintf(table, "Allocated each\t%.0f KiB\n", (busy.allocated-idle.allocated)/1024/each) // Unlike CPU, it does not rise with the machine's load.
	fmt.Fprintf(table, "Memory: empty, peak\t%.0f MiB, %.0f MiB\n", idle.peakMiB, afterIdle.peakMiB)
	fmt.Fprintf(table, "At rest for %s\t%.0f writes, %.0f ms of CPU\n", idleDuration, afterIdle.writes-busy.writes, (afterIdle.cpuSeconds-busy.cpuSeconds)*1000)
	testutil.RequireNoError(t, table.Flush())
	if writes := afterIdle.writes - idle.writes; writes > maxWrites*each {
		t.Errorf("%.0f writes for %d workspaces, expected at most %d each", writes, count, maxWrites)
	}
}

type cluster struct {
	*testing.T
	client.Client
	environment *envtest.Environment
}

func startCluster(t *testing.T) *cluster {
	log.SetLogger(logr.Discard())
	environment := apiserver.NewEnvironment(root)
	_, err := environment.Start()
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { testutil.RequireNoError(t, environment.Stop()) })
	c := &cluster{T: t, environment: environment}
	c.Client, err = client.New(environment.Config, client.Options{Scheme: controllers.NewScheme()})
	testutil.RequireNoError(t, err)
	return c
}

// measureCreationTime creates count workspaces, and returns the time until all are ready. If children is
// not nil, it creates the child objects instead of the operator.
func (c *cluster) measureCreationTime(namespace string, count int, children func(context.Context, *v1alpha1.QwenWorkspace) error) time.Duration {
	ctx, cancel := context.WithTimeout(c.Context(), 30*time.Minute)
	defer cancel()
	testutil.RequireNoError(c.T, c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	watches, err := cache.New(c.environment.Config, cache.Options{Scheme: c.Scheme(), DefaultNamespaces: map[string]cache.Config{namespace: {}}})
	testutil.RequireNoError(c.T, err)

	group, ctx := errgroup.WithContext(ctx)
	pods, allReady := make(chan *corev1.Pod, count), make(chan struct{})
	var ready atomic.Int64
	c.addWatch(ctx, watches, &corev1.Pod{}, toolscache.ResourceEventHandlerFuncs{AddFunc: func(pod any) { pods <- pod.(*corev1.Pod).DeepCopy() }})
	c.addWatch(ctx, watches, &v1alpha1.QwenWorkspace{}, toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(old, now any) {
		if !isRunning(old) && isRunning(now) && ready.Add(1) == int64(count) {
			close(allReady)
		}
	}})
	go func() { _ = watches.Start(ctx) }() // It fails only if started twice.
	watches.WaitForCacheSync(ctx)

	start := time.Now()
	var createdCount, markedCount atomic.Int64
	for range clients {
		group.Go(func() error {
			for n := createdCount.Add(1); n <= int64(count); n = createdCount.Add(1) {
				ws := &v1alpha1.QwenWorkspace{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("w", n)}}
				if err := c.Create(ctx, ws); err != nil {
					return err
				}
				if children != nil {
					if err := children(ctx, ws); err != nil {
						return err
					}
				}
			}
			return nil
		})
		group.Go(func() error {
			for markedCount.Add(1) <= int64(count) {
				select {
				case pod := <-pods:
					if err := c.markReady(ctx, pod, children != nil); err != nil {
						return err
					}
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		select {
		case <-allReady:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	testutil.RequireNoError(c.T, group.Wait())
	return time.Since(start)
}

func isRunning(ws any) bool {
	return ws.(*v1alpha1.QwenWorkspace).Status.Phase == v1alpha1.PhaseRunning
}

func (c *cluster) addWatch(ctx context.Context, watches cache.Cache, kind client.Object, handler toolscache.ResourceEventHandler) {
	informer, err := watches.GetInformer(ctx, kind)
	testutil.RequireNoError(c.T, err)
	_, err = informer.AddEventHandler(handler)
	testutil.RequireNoError(c.T, err)
}

// markReady acts as the kubelet. If report is true, it also sets the workspace's phase with one
// patch, in place of the operator.
func (c *cluster) markReady(ctx context.Context, pod *corev1.Pod, report bool) error {
	if err := c.Status().Patch(ctx, pod, client.RawPatch(types.MergePatchType, []byte(readyPod))); err != nil || !report {
		return err
	}
	ws := &v1alpha1.QwenWorkspace{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	return c.Status().Patch(ctx, ws, client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Running"}}`)))
}

func (c *cluster) createPlain(ctx context.Context, ws *v1alpha1.QwenWorkspace) error {
	desired := (&resources.Config{DaemonImage: "qwen-workspaces:dev"}).Resolve(ws)
	hash := fmt.Sprintf("%064d", 0)
	pod, err := desired.BuildPod(resources.PodInput{TokenHash: hash})
	if err != nil {
		return err
	}
	for _, child := range []client.Object{desired.BuildTokenSecret(hash), desired.BuildClaim(), desired.BuildNetworkPolicy(nil), desired.BuildService(hash, ""), pod} {
		if err := c.Create(ctx, child); err != nil {
			return err
		}
	}
	return nil
}
