package task

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/phasemetrics"
)

var (
	finishedTasks = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "qwen_operator_tasks_finished_total",
		Help: "Finished tasks, by the reason of the condition Ready. Pushed and NoChanges are the successes.",
	}, []string{"reason"})
	tasksDesc = prometheus.NewDesc("qwen_operator_tasks", "Tasks by phase.", []string{"phase"}, nil)
)

// NewPhaseCollector returns a collector that counts the tasks in cache by phase.
func NewPhaseCollector(cache client.Reader) prometheus.Collector {
	return phasemetrics.Collector[*v1alpha1.QwenTask, v1alpha1.TaskPhase]{
		Cache: cache, Desc: tasksDesc, EmptyList: &v1alpha1.QwenTaskList{},
		GetPhase: func(task *v1alpha1.QwenTask) v1alpha1.TaskPhase { return task.Status.Phase },
		Phases: []v1alpha1.TaskPhase{
			v1alpha1.TaskPending, v1alpha1.TaskRunning, v1alpha1.TaskWaitingForApproval, v1alpha1.TaskSucceeded, v1alpha1.TaskFailed,
		},
	}
}
