package workspace

import (
	"context"
	"reflect"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
)

const (
	// lookupTTL lets a burst of reconciliations share one read.
	lookupTTL = 2 * time.Second
	// Intervals at which a workspace in a transitional or a steady phase reads unwatched objects again.
	shortRecheckInterval = 10 * time.Second
	longRecheckInterval  = 5 * time.Minute
)

// lookupCache reads the few objects that a workspace depends on but does not
// own. Watching them would cache every object of their kinds, so each lookup
// requeues the workspace instead. Results are shared and must not be modified.
type lookupCache struct {
	apiReader client.Reader
	entries   *cache.Expiring
}

func newLookupCache(apiReader client.Reader) *lookupCache {
	return &lookupCache{apiReader: apiReader, entries: cache.NewExpiring()}
}

// getObject returns nil for an object that does not exist or that the operator may not read.
func (c *lookupCache) getObject[T any, P apply.Object[T]](ctx context.Context, s *scope, key types.NamespacedName) (P, error) {
	return c.readThrough(s, key, func(object *T) error { return c.apiReader.Get(ctx, key, P(object)) })
}

func (c *lookupCache) listIngressClasses(ctx context.Context, s *scope) ([]networkingv1.IngressClass, error) {
	list, err := c.readThrough(s, types.NamespacedName{}, func(list *networkingv1.IngressClassList) error { return c.apiReader.List(ctx, list) })
	if list == nil {
		return nil, err
	}
	return list.Items, nil
}

func (c *lookupCache) readThrough[T any](s *scope, name types.NamespacedName, read func(*T) error) (*T, error) {
	scheduleRecheck(s)
	key := struct {
		objectType reflect.Type
		name       types.NamespacedName
	}{reflect.TypeFor[T](), name}
	if cached, ok := c.entries.Get(key); ok {
		return cached.(*T), nil
	}
	object := new(T)
	if err := read(object); apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || meta.IsNoMatchError(err) {
		object = nil
	} else if err != nil {
		return nil, err
	}
	c.entries.Set(key, object, lookupTTL)
	return object, nil
}

// scheduleRecheck requeues a workspace that depends on state which no watch covers.
func scheduleRecheck(s *scope) {
	switch s.workspace.Status.Phase {
	case v1alpha1.PhaseRunning, v1alpha1.PhaseSleeping, v1alpha1.PhaseSuspended:
		s.requeueAfter(wait.Jitter(longRecheckInterval, 0.5))
	default:
		s.requeueAfter(shortRecheckInterval)
	}
}
