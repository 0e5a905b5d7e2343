package workspace

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/phasemetrics"
)

var (
	podStops = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "qwen_operator_pod_stops_total",
		Help: "Planned stops of a workspace's pod, by purpose: update, sleep or suspend.",
	}, []string{"purpose"})
	wakes = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "qwen_operator_wakes_total",
		Help: "Workspaces woken from sleep.",
	})
	wakeDuration = promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name:    "qwen_operator_wake_duration_seconds",
		Help:    "Time from observing a wake request to a ready pod.",
		Buckets: prometheus.ExponentialBuckets(1, 1.5, 14),
	})
	workspacesDesc = prometheus.NewDesc("qwen_operator_workspaces", "Workspaces by phase.", []string{"phase"}, nil)
)

// NewPhaseCollector returns a collector that counts the workspaces in cache by phase.
func NewPhaseCollector(cache client.Reader) prometheus.Collector {
	return phasemetrics.Collector[*v1alpha1.QwenWorkspace, v1alpha1.Phase]{
		Cache: cache, Desc: workspacesDesc, EmptyList: &v1alpha1.QwenWorkspaceList{},
		GetPhase: func(workspace *v1alpha1.QwenWorkspace) v1alpha1.Phase { return workspace.Status.Phase },
		Phases: []v1alpha1.Phase{
			v1alpha1.PhaseStarting, v1alpha1.PhaseRunning, v1alpha1.PhaseSleeping,
			v1alpha1.PhaseWaking, v1alpha1.PhaseSuspended, v1alpha1.PhaseFailed,
		},
	}
}
