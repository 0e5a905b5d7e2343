// Package workspace reconciles QwenWorkspaces.
//
// A workspace has one pod with a fixed name, which is never force-deleted, so
// two pods never write to one volume. The reconciler deletes a working pod only
// after its daemon has reported that no turn is running and that it admits
// none. It never writes a workspace's spec, and it sends no write for a
// workspace whose state has not changed.
package workspace

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/reference"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// The reconciler never deletes a claim. It needs that verb, and update on
// finalizers, because admission can require both for setting an owner reference.
//
// +kubebuilder:rbac:groups=qwenworkspace.dev,resources=qwenworkspaces,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=qwenworkspace.dev,resources=qwenworkspaces/status,verbs=patch
// +kubebuilder:rbac:groups=qwenworkspace.dev,resources=qwenworkspaces/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=pods;secrets;persistentvolumeclaims;services,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:groups="",resources=pods;secrets;persistentvolumeclaims,verbs=delete
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses;networkpolicies,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingressclasses,verbs=list
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=httproutes,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=gateways;gatewayclasses,verbs=get
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// reconciler runs the steps of a reconciliation. Each part implements the steps for one concern.
type reconciler struct {
	config    *resources.Config
	cluster   client.Client
	apiReader client.Reader
	states    stateStore
	holders   *holderRegistry

	references *referenceResolver
	volumes    *volumeManager
	isolation  *isolationManager
	routes     *routeManager
	pods       *podManager
	activator  *activatorRouter
	control    *controlPatcher
	expiry     *expiryManager
	status     *statusReporter
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	state := r.states.getOrCreate(request.NamespacedName)
	if state.writes.PruneObserved(ctx, r.cluster); !state.writes.IsEmpty() {
		return ctrl.Result{RequeueAfter: time.Second}, nil // A fallback: the watch event normally arrives first.
	}
	workspace := &v1alpha1.QwenWorkspace{}
	if err := r.cluster.Get(ctx, request.NamespacedName, workspace); apierrors.IsNotFound(err) || !workspace.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, r.cleanUpWorkspace(ctx, request.NamespacedName)
	} else if err != nil {
		return ctrl.Result{}, err
	}

	s, previous := r.newScope(workspace, &state.writes), workspace.Status.DeepCopy()
	template, err := reference.GetTemplate(ctx, r.cluster, r.apiReader, workspace.Namespace, &workspace.Spec)
	if err != nil {
		return ctrl.Result{}, err
	} else if template != nil {
		s.desired = r.config.ResolveWithTemplate(workspace, template)
	}
	observed, err := r.runSteps(ctx, s, state)
	if condition.IsNamespaceTerminating(err) {
		return ctrl.Result{}, nil // The workspace is about to be deleted too.
	}
	// After an error the observations are incomplete, so only the fields that the steps have set are written.
	if err == nil {
		r.status.updateConditions(ctx, s, &state.status, observed)
	}
	if err = errors.Join(err, r.status.patchStatus(ctx, s, &state.status, previous, observed.causes)); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: s.requeueDelay}, nil
}

// runSteps runs every step even if an earlier step fails: a host conflict must not delay a token rotation.
func (r *reconciler) runSteps(ctx context.Context, s *scope, state *workspaceState) (observations, error) {
	var results stepResults

	// No pod may start unless these steps succeed.
	results.requireStep(checkTemplate(s), nil)
	token := results.requireValue(r.references.ensureToken(ctx, s))
	ensureChildren := r.applyChildren
	if s.desired.IsTemplateMissing() {
		ensureChildren = keepChildren
	}
	children := ensureChildren(ctx, s, token, &results)

	var endpoints *discoveryv1.EndpointSlice
	if children.hasService {
		endpoints = r.activator.findEndpoints(ctx)
	}
	pod := results.requireValue(r.pods.ensurePod(ctx, s, &state.pod, podDependencies{
		token: token, checksums: children.checksums, claim: children.claim, blocked: results.blocked,
		activatorReady: endpoints != nil, bypassesActivator: children.route.bypassesActivator, isExpired: state.expiry.needsPodStop,
	}))
	// The activator joins the Service before the pod leaves it.
	canDivert := results.recordValue(r.activator.ensureSlice(ctx, s, &state.servingTimer, endpoints, pod.isServing()))
	results.recordStep(nil, r.control.patchPod(ctx, s, &state.delivery, pod, token, canDivert))
	results.recordStep(nil, r.pods.sendRevocations(ctx, s, pod, token))
	recordUse(s, pod.observation)
	results.recordStep(nil, r.expiry.expireWorkspace(ctx, s, &state.expiry, pod, children.claim))

	return observations{
		podResult: pod, claim: children.claim, missingCertificate: children.missingCertificate, causes: results.causes, blocked: results.blocked,
	}, errors.Join(results.errors...)
}

// childResults are the results of the steps that precede the pod.
type childResults struct {
	checksums          podChecksums
	claim              *corev1.PersistentVolumeClaim
	hasService         bool
	route              routeResult
	missingCertificate *condition.Cause
}

// applyChildren reconciles the claim, the NetworkPolicy, the Service and the route.
func (r *reconciler) applyChildren(ctx context.Context, s *scope, token tokenState, results *stepResults) (children childResults) {
	children.checksums = results.requireValue(r.references.readPodChecksums(ctx, s))
	children.claim = results.requireValue(r.volumes.ensureClaim(ctx, s))
	results.requireStep(checkRepository(s, children.claim), nil)
	results.requireStep(nil, r.isolation.ensureNetworkPolicy(ctx, s))

	results.recordStep(nil, expandClaim(ctx, s, children.claim))
	host := results.recordValue(r.routes.acquireHost(ctx, s))
	children.hasService = results.recordValue(ensureService(ctx, s, token, host))
	children.route = results.recordValue(r.routes.ensureRoute(ctx, s, host, children.hasService))
	missingCertificate, err := r.routes.checkCertificate(ctx, s, host)
	results.recordStep(nil, err)
	children.missingCertificate = missingCertificate
	return children
}

// cleanUpWorkspace deletes the children of a deleted workspace that have no
// owner reference to it. The garbage collector deletes the others.
func (r *reconciler) cleanUpWorkspace(ctx context.Context, key types.NamespacedName) error {
	r.states.removeState(key)
	r.pods.removeWorkspace(key)
	r.holders.releaseResources(key)

	writes := &r.states.getOrCreate(key).writes
	s := r.newScope(&v1alpha1.QwenWorkspace{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}, writes)
	err := errors.Join(s.children.DeleteIfOwned[discoveryv1.EndpointSlice](ctx, s.desired.ActivatorSliceName()), deleteUnusedNetworkPolicy(ctx, s))
	// Keep pending deletions, so that a new workspace of this name does not rely on the stale cache entries.
	if writes.IsEmpty() {
		r.states.removeState(key)
	}
	return err
}

func (r *reconciler) newScope(workspace *v1alpha1.QwenWorkspace, writes *apply.WriteLog) *scope {
	return &scope{
		key:       client.ObjectKeyFromObject(workspace),
		workspace: workspace,
		desired:   r.config.Resolve(workspace),
		now:       time.Now(),
		children: &apply.Client{
			Cluster: r.cluster, APIReader: r.apiReader, Owner: workspace, Writes: writes,
			CanAdopt: func(kind string, child client.Object) bool { return isUnownedChild(workspace.Name, kind, child) },
		},
	}
}

// isUnownedChild recognizes the children that outlive their workspace, and so have no controller reference.
func isUnownedChild(workspaceName, kind string, child client.Object) bool {
	switch kind {
	case "PersistentVolumeClaim":
		return child.GetLabels()[v1alpha1.LabelWorkspace] == workspaceName
	case "NetworkPolicy":
		return child.GetAnnotations()[v1alpha1.AnnotationIsolates] == workspaceName
	case "EndpointSlice":
		return child.GetLabels()[discoveryv1.LabelManagedBy] == v1alpha1.GroupVersion.Group
	}
	return false
}
