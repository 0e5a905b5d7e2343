package task

import (
	"cmp"
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
)

// defaultSleepAfter frees the node soon after a task has finished.
const defaultSleepAfter = 5 * time.Minute

// listWorkspaceNames returns the preferred name of the task's workspace, and a name that is unique to the task.
func listWorkspaceNames(task *v1alpha1.QwenTask) (preferred, unique string) {
	suffix := "-" + string(task.UID[:6])
	return task.Name, strings.TrimRight(task.Name[:min(len(task.Name), validation.DNS1035LabelMaxLength-len(suffix))], "-") + suffix
}

// findWorkspace returns nil if the task controls no workspace. It does not rely on the
// status, since the operator may have stopped between the creation and the status write.
func findWorkspace(ctx context.Context, children *apply.Client, task *v1alpha1.QwenTask) (*v1alpha1.QwenWorkspace, error) {
	preferred, unique := listWorkspaceNames(task)
	for _, name := range []string{preferred, unique} {
		workspace, err := children.Get[v1alpha1.QwenWorkspace](ctx, name)
		if err != nil || workspace != nil && metav1.IsControlledBy(workspace, task) && workspace.DeletionTimestamp.IsZero() {
			return workspace, err
		}
	}
	return nil, nil
}

// chooseWorkspaceName avoids the name of a retained claim, whose checkout would be pushed as this task's work.
func chooseWorkspaceName(ctx context.Context, children *apply.Client, task *v1alpha1.QwenTask) (string, error) {
	preferred, unique := listWorkspaceNames(task)
	if workspace, err := children.Get[v1alpha1.QwenWorkspace](ctx, preferred); workspace != nil || err != nil {
		return unique, err
	}
	if claim, err := children.Get[corev1.PersistentVolumeClaim](ctx, preferred); claim != nil || err != nil {
		return unique, err
	}
	if service, err := children.Get[corev1.Service](ctx, preferred); service != nil || err != nil {
		return unique, err
	}
	return preferred, nil
}

// buildWorkspace returns the workspace of task. template may be nil.
func buildWorkspace(name string, task *v1alpha1.QwenTask, template *v1alpha1.QwenWorkspaceTemplate, defaults *v1alpha1.QwenWorkspaceSpec) *v1alpha1.QwenWorkspace {
	spec, inherited := task.Spec.Workspace.DeepCopy(), cmp.Or(template, &v1alpha1.QwenWorkspaceTemplate{}).Spec
	spec.Git = cmp.Or(spec.Git, &v1alpha1.Git{})
	spec.Git.AllowPush, spec.Git.PushBranches = false, []string{}
	if spec.Git.SecretRef != nil || spec.TemplateRef != nil {
		spec.Git.PushBranches = []string{task.GetBranch()}
	}
	spec.Sessions.PermissionPolicy = string(wire.PolicyFirstResponder)

	if inherited.Agent.ApprovalMode == "" {
		spec.Agent.ApprovalMode = cmp.Or(spec.Agent.ApprovalMode, wire.ModeAutoEdit)
	}
	if inherited.Sessions.PermissionTimeout == nil { // The task's timeout limits the wait for an approval.
		spec.Sessions.PermissionTimeout = cmp.Or(spec.Sessions.PermissionTimeout, &v1alpha1.Duration{})
	}
	// For an exposed workspace, sleepAfter would also assert that its load balancer reaches the activator.
	if inherited.SleepAfter == nil && defaults.SleepAfter == nil && spec.Expose == nil {
		spec.SleepAfter = cmp.Or(spec.SleepAfter, &v1alpha1.Duration{Duration: defaultSleepAfter})
	}
	return &v1alpha1.QwenWorkspace{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: task.Namespace, Name: name, Labels: map[string]string{v1alpha1.LabelTask: task.Name},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(task, v1alpha1.GroupVersion.WithKind(v1alpha1.TaskKind))},
		},
		Spec: *spec,
	}
}

// hasRun reports whether workspace has ever been ready, and so may hold work.
func hasRun(workspace *v1alpha1.QwenWorkspace) bool { return workspace.Status.LastActiveTime != nil }

func wakeWorkspace(ctx context.Context, children *apply.Client, workspace *v1alpha1.QwenWorkspace, now time.Time) error {
	if workspace.HasPendingWake() {
		return nil
	}
	return children.Patch(ctx, workspace, func() {
		metav1.SetMetaDataAnnotation(&workspace.ObjectMeta, v1alpha1.AnnotationWake, now.UTC().Format(time.RFC3339Nano))
	})
}

// adoptClaim makes the task an owner of the claim that was created for its workspace, so that the
// garbage collector deletes that claim with the task. An explicit `whenDeleted: Retain` prevents that.
func adoptClaim(ctx context.Context, children *apply.Client, o observation, defaults *v1alpha1.QwenWorkspaceSpec) error {
	inherited := cmp.Or(o.template, &v1alpha1.QwenWorkspaceTemplate{}).Spec
	storage := o.workspace.Spec.Storage
	if storage.ExistingClaim != "" || cmp.Or(storage.WhenDeleted, inherited.Storage.WhenDeleted, defaults.Storage.WhenDeleted) == v1alpha1.Retain ||
		o.workspace.Spec.TemplateRef != nil && o.template == nil {
		return nil
	}
	claim, err := children.Get[corev1.PersistentVolumeClaim](ctx, o.workspace.Name)
	if claim == nil || claim.Annotations[v1alpha1.AnnotationCreatedFor] != string(o.workspace.UID) {
		return err
	}
	patchErr := children.Patch(ctx, claim, func() { err = controllerutil.SetOwnerReference(o.task, claim, children.Cluster.Scheme()) })
	return cmp.Or(err, client.IgnoreNotFound(patchErr))
}
