// Package task reconciles QwenTasks.
//
// The reconciler creates a task's workspace and writes the task's status. The
// requests to the workspace's daemon run in a background job, whose state is
// one input of decideNextStep, a pure function. Losing a job, as an operator restart
// does, repeats no prompt; see package workflow.
package task

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/reference"
	"qwenworkspace.dev/qwen-workspaces/controllers/task/workflow"
)

// +kubebuilder:rbac:groups=qwenworkspace.dev,resources=qwentasks,verbs=get;list;watch;delete
// +kubebuilder:rbac:groups=qwenworkspace.dev,resources=qwentasks/status,verbs=patch
// +kubebuilder:rbac:groups=qwenworkspace.dev,resources=qwentasks/finalizers,verbs=update
// +kubebuilder:rbac:groups=qwenworkspace.dev,resources=qwenworkspaces,verbs=create;patch

// creationRetryInterval applies while a quota or a policy rejects the workspace.
const creationRetryInterval = 30 * time.Second

type reconciler struct {
	Options
	cluster   client.Client
	apiReader client.Reader
	recorder  events.EventRecorder
	daemons   *daemonClient
	// enqueue requests a reconciliation. It does not block.
	enqueue func(ctrl.Request)
	// states maps each task's key to its *taskState. The work queue serializes the access to each state.
	states sync.Map
}

// taskState is kept in memory between the reconciliations of a task.
type taskState struct {
	uid    types.UID
	writes apply.WriteLog
	job    *job
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	stored, _ := r.states.LoadOrStore(request.NamespacedName, &taskState{})
	state := stored.(*taskState)
	if state.writes.PruneObserved(ctx, r.cluster); !state.writes.IsEmpty() {
		return ctrl.Result{RequeueAfter: time.Second}, nil // A fallback: the watch event normally arrives first.
	}
	task := &v1alpha1.QwenTask{}
	err := r.cluster.Get(ctx, request.NamespacedName, task)
	if client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	if task.UID != state.uid || !task.DeletionTimestamp.IsZero() {
		state.job.stopJob()
		*state = taskState{uid: task.UID}
	}
	if apierrors.IsNotFound(err) || !task.DeletionTimestamp.IsZero() {
		r.states.Delete(request.NamespacedName)
		return ctrl.Result{}, nil
	}
	requeueAfter, err := r.reconcileTask(ctx, task, state)
	if condition.IsNamespaceTerminating(err) {
		return ctrl.Result{}, nil // The task is about to be deleted too.
	}
	return ctrl.Result{RequeueAfter: requeueAfter}, err
}

func (r *reconciler) reconcileTask(ctx context.Context, task *v1alpha1.QwenTask, state *taskState) (requeueAfter time.Duration, err error) {
	children := &apply.Client{Cluster: r.cluster, APIReader: r.apiReader, Owner: task, Writes: &state.writes}
	o := observation{now: time.Now(), task: task, job: state.job.getState(), stallTimeout: r.StallTimeout}
	if o.workspace, err = findWorkspace(ctx, children, task); err != nil {
		return 0, err
	}
	spec := &task.Spec.Workspace
	if o.workspace != nil {
		spec = &o.workspace.Spec
	}
	if o.template, err = reference.GetTemplate(ctx, r.cluster, r.apiReader, task.Namespace, spec); err != nil {
		return 0, err
	}

	d := decideNextStep(o)
	switch d.action {
	case actionCreateWorkspace:
		err = r.createWorkspace(ctx, children, &o, &d)
	case actionWakeWorkspace:
		err = wakeWorkspace(ctx, children, o.workspace, o.now)
	case actionDeleteTask:
		r.ensureJob(ctx, state, o, jobNone) // After an error, the workspace is inspected again.
		return 0, r.deleteTask(ctx, children, o)
	case actionNone:
	}
	if err == nil {
		err = r.patchStatus(ctx, children, o, d)
	}
	if err != nil {
		return 0, err // The job keeps its result for the retry.
	}
	r.ensureJob(ctx, state, o, d.job)
	if d.result != nil && o.workspace != nil && !hasRun(o.workspace) {
		// Such a workspace cannot sleep. Its pod would keep failing, or start when a quota frees up.
		err = client.IgnoreNotFound(children.Patch(ctx, o.workspace, func() { o.workspace.Spec.Suspended = true }))
	}
	return d.requeueAfter, err
}

// createWorkspace sets o.workspace, or changes d to report why the API server rejected the workspace.
func (r *reconciler) createWorkspace(ctx context.Context, children *apply.Client, o *observation, d *decision) error {
	name, err := chooseWorkspaceName(ctx, children, o.task)
	if err != nil {
		return err
	}
	workspace := buildWorkspace(name, o.task, o.template, &r.Config.Defaults)
	err = children.Create(ctx, workspace)
	switch cause := condition.FromError(err); {
	case err == nil:
		o.workspace = workspace
	case cause == nil:
		return err
	case cause.Reason == v1alpha1.ReasonInvalidSpec:
		*d = decision{result: workflow.NewFailure(cause.Reason, "%s", cause.Message)}
	default:
		d.progress.cause = cause
		if d.requeueAfter == 0 || d.requeueAfter > creationRetryInterval {
			d.requeueAfter = creationRetryInterval
		}
	}
	return nil
}

// deleteTask leaves the workspace and its claim to the garbage collector.
func (r *reconciler) deleteTask(ctx context.Context, children *apply.Client, o observation) error {
	if o.workspace != nil {
		if err := adoptClaim(ctx, children, o, &r.Config.Defaults); err != nil {
			return err
		}
	}
	ctrl.LoggerFrom(ctx).Info("Deleting the task after its ttlAfterFinished")
	return children.Delete(ctx, o.task)
}

// patchStatus writes the status if d changes it, and then reports the transition.
func (r *reconciler) patchStatus(ctx context.Context, children *apply.Client, o observation, d decision) (err error) {
	var secrets []string
	if d.result != nil && o.workspace != nil {
		secrets, err = reference.ReadSecretValues(ctx, r.apiReader, o.task.Namespace, r.Config.ResolveWithTemplate(o.workspace, o.template).ListSecrets()...)
		if err != nil {
			return err
		}
	}
	status := computeStatus(o, d, secrets)
	if equality.Semantic.DeepEqual(&o.task.Status, status) {
		return nil
	}
	identity := metav1.ObjectMeta{Namespace: o.task.Namespace, Name: o.task.Name, UID: o.task.UID}
	original, modified := &v1alpha1.QwenTask{ObjectMeta: identity, Status: o.task.Status}, &v1alpha1.QwenTask{ObjectMeta: identity, Status: *status}
	if err := children.PatchStatus(ctx, original, modified); err != nil {
		return client.IgnoreNotFound(err)
	}
	if d.result != nil {
		finishedTasks.WithLabelValues(d.result.Reason).Inc()
	}
	if t := findTransition(&o.task.Status, status); t != nil {
		ctrl.LoggerFrom(ctx).Info("Task changed state", "phase", status.Phase, "reason", t.reason, "message", t.message)
		r.recorder.Eventf(o.task, nil, t.eventType, t.reason, "Reconcile", "%s", t.message)
	}
	return nil
}

// ensureJob replaces the task's job unless it has the desired kind and the task's current spec.
func (r *reconciler) ensureJob(ctx context.Context, state *taskState, o observation, kind jobKind) {
	if o.job.kind == kind && (kind == jobNone || state.job.generation == o.task.Generation) {
		return
	}
	state.job.stopJob()
	state.job = nil
	if kind != jobNone {
		request := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(o.task)}
		// ctx ends when the manager stops or loses its lease.
		state.job = startJob(ctx, kind, o.task.Generation, r.daemons.buildJob(kind, o.task, o.workspace), func() { r.enqueue(request) })
	}
}
