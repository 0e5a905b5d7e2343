//go:build bench

package operator

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

type process struct {
	t       *testing.T
	pid     int
	metrics string
	stop    func()
}

type sample struct{ writes, reads, reconciles, pending, workers, cpuSeconds, allocated, peakMiB float64 }

func startOperator(t *testing.T, environment *envtest.Environment, namespace string) *process {
	binary, kubeconfig := filepath.Join(t.TempDir(), "qwen-operator"), filepath.Join(t.TempDir(), "kubeconfig")
	build := exec.Command("go", "build", "-trimpath", "-o", binary, root+"/cmd/qwen-operator")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	testutil.RequireNoError(t, build.Run())
	testutil.RequireNoError(t, os.WriteFile(kubeconfig, environment.KubeConfig, 0o600))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.RequireNoError(t, err)
	testutil.RequireNoError(t, listener.Close())

	command := exec.Command(binary, "--kubeconfig", kubeconfig, "--namespaces", namespace,
		"--metrics-bind-address", listener.Addr().String(), "--log-level", "warn")
	command.Stderr = os.Stderr
	testutil.RequireNoError(t, command.Start())
	p := &process{t: t, pid: command.Process.Pid, metrics: fmt.Sprintf("http://%s/metrics", listener.Addr())}
	p.stop = sync.OnceFunc(func() {
		testutil.RequireNoError(t, command.Process.Signal(os.Interrupt))
		testutil.RequireNoError(t, command.Wait())
	})
	t.Cleanup(p.stop)
	p.waitUntil(func(s sample) bool { return s.workers > 0 })
	return p
}

func (p *process) waitUntil(reached func(sample) bool) {
	testutil.RequireNoError(p.t, wait.PollUntilContextTimeout(p.t.Context(), 250*time.Millisecond, 2*time.Minute, false, func(context.Context) (bool, error) {
		s, err := p.scrapeMetrics()
		return err == nil && reached(s), nil
	}))
}

func (p *process) takeSample() sample {
	s, err := p.scrapeMetrics()
	testutil.RequireNoError(p.t, err)
	proc, err := procfs.NewProc(p.pid)
	testutil.RequireNoError(p.t, err)
	status, err := proc.NewStatus()
	testutil.RequireNoError(p.t, err)
	s.peakMiB = float64(status.VmHWM) / (1 << 20)
	return s
}

func (p *process) scrapeMetrics() (s sample, err error) {
	response, err := http.Get(p.metrics)
	if err != nil {
		return s, err
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	sumMetric := func(name string, methods ...string) (total float64) {
		for _, metric := range families[name].GetMetric() {
			selected := len(methods) == 0
			for _, label := range metric.GetLabel() {
				selected = selected || label.GetName() == "method" && slices.Contains(methods, label.GetValue())
			}
			if selected {
				total += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
			}
		}
		return total
	}
	return sample{
		writes:     sumMetric("rest_client_requests_total", "POST", "PUT", "PATCH", "DELETE"),
		reads:      sumMetric("rest_client_requests_total", "GET"),
		reconciles: sumMetric("controller_runtime_reconcile_total"),
		pending:    sumMetric("workqueue_depth") + sumMetric("controller_runtime_active_workers"),
		workers:    sumMetric("controller_runtime_max_concurrent_reconciles"),
		cpuSeconds: sumMetric("process_cpu_seconds_total"),
		allocated:  sumMetric("go_memstats_alloc_bytes_total"),
	}, err
}
