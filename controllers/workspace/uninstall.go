package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// The activator's EndpointSlices must be deleted however the operator is removed.
// sliceSweeper deletes them while the operator still has its permissions. Otherwise
// the garbage collector does, by a chain of owners: operator's namespace, role, slice.
//
// Admission can require the verb delete for setting an owner reference on the role.
//
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterroles,resourceNames=qwen-operator,verbs=get;patch;delete

const (
	// sweepTimeout fits within the time that the activator has to deliver its held requests.
	sweepTimeout = 2 * time.Minute
	// annotationArgoTracking marks an object that Argo CD manages.
	annotationArgoTracking = "argocd.argoproj.io/tracking-id"
)

// getRoleMetadata reads the operator's ClusterRole, or its Role in namespace, from the API server.
func getRoleMetadata(ctx context.Context, apiReader client.Reader, role rbacv1.RoleRef, namespace string) (*metav1.PartialObjectMetadata, error) {
	key := types.NamespacedName{Name: role.Name}
	if role.Kind == "Role" {
		key.Namespace = namespace
	}
	typeMeta := metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: role.Kind}
	metadata := &metav1.PartialObjectMetadata{TypeMeta: typeMeta}
	if err := apiReader.Get(ctx, key, metadata); err != nil {
		return nil, fmt.Errorf("reading the operator's %s: %w", role.Kind, err)
	}
	metadata.TypeMeta = typeMeta
	return metadata, nil
}

func getNamespaceMetadata(ctx context.Context, apiReader client.Reader, name string) (*metav1.PartialObjectMetadata, error) {
	namespace := apply.NewMetadata("Namespace")
	return namespace, apiReader.Get(ctx, types.NamespacedName{Name: name}, namespace)
}

// roleLinker makes the operator's namespace the owner of the operator's roles.
// A slice cannot list both as owners: it would be collected only after both are deleted.
type roleLinker struct {
	cluster           client.Client
	apiReader         client.Reader
	role              rbacv1.RoleRef
	operatorNamespace string
	// managedNamespaces have a Role each, unless role is a ClusterRole.
	managedNamespaces []string
}

// Start implements manager.Runnable. It retries until every role is linked.
func (l *roleLinker) Start(ctx context.Context) error {
	namespaces := l.managedNamespaces
	if l.role.Kind != "Role" {
		namespaces = []string{""}
	}
	_ = wait.PollUntilContextCancel(ctx, maxRetryDelay, true, func(ctx context.Context) (bool, error) {
		var err error
		for _, namespace := range namespaces {
			err = errors.Join(err, l.linkRole(ctx, namespace))
		}
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot make the operator's namespace the owner of its role")
		}
		return err == nil, nil
	}) // The only error is the cancellation of ctx.
	return nil
}

func (l *roleLinker) linkRole(ctx context.Context, namespace string) error {
	owner, err := getNamespaceMetadata(ctx, l.apiReader, l.operatorNamespace)
	if err != nil {
		return err
	}
	role, err := getRoleMetadata(ctx, l.apiReader, l.role, namespace)
	if err != nil {
		return err
	}
	isLinked := slices.ContainsFunc(role.OwnerReferences, func(reference metav1.OwnerReference) bool { return reference.UID == owner.UID })
	// When an application is deleted, Argo CD skips the objects that have an owner, so the role would outlive an uninstall.
	if isLinked || role.Annotations[annotationArgoTracking] != "" {
		return nil
	}
	patch := client.MergeFromWithOptions(role.DeepCopy(), client.MergeFromWithOptimisticLock{})
	role.OwnerReferences = append(
		slices.DeleteFunc(role.OwnerReferences, func(reference metav1.OwnerReference) bool { return reference.Kind == "Namespace" }),
		metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: owner.Name, UID: owner.UID})
	return l.cluster.Patch(ctx, role, patch)
}

// sliceSweeper deletes every activator slice when its replica stops and no
// other replica will serve, as in a scale to zero. The leader starts to delete
// them too, but may exit before it finishes, and there may be no leader.
type sliceSweeper struct {
	router  *activatorRouter
	workers int
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*sliceSweeper) NeedLeaderElection() bool { return false }

// Start sweeps after ctx is canceled. The manager keeps the cache and the reconciler running until Start returns.
func (s *sliceSweeper) Start(ctx context.Context) error {
	<-ctx.Done()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sweepTimeout)
	defer cancel()
	// In a terminating namespace every replica is about to stop, even if its endpoint is still ready.
	if namespace, err := getNamespaceMetadata(ctx, s.router.apiReader, s.router.service.Namespace); err == nil && !namespace.DeletionTimestamp.IsZero() {
		s.router.disabled.Store(true)
	}
	if s.router.findEndpoints(ctx) != nil {
		return nil
	}
	var list discoveryv1.EndpointSliceList
	err := s.router.cluster.List(ctx, &list, client.MatchingLabels{v1alpha1.LabelActivator: resources.ActivatorRoute})
	var group errgroup.Group
	group.SetLimit(s.workers)
	for _, slice := range list.Items {
		group.Go(func() error { return client.IgnoreNotFound(s.router.cluster.Delete(ctx, &slice)) })
	}
	if err = errors.Join(err, group.Wait()); err != nil {
		log.FromContext(ctx).Error(err, "Cannot delete the activator's EndpointSlices")
	}
	return nil
}
