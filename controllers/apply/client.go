// Package apply creates, patches and deletes the children of a custom resource.
//
// It reads from the manager's cache and writes only when an object differs
// from its desired state, so a reconciliation that changes nothing sends no
// request. It never modifies an object that belongs to another owner.
package apply

import (
	"context"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Object is a pointer to the Kubernetes type T.
type Object[T any] interface {
	*T
	client.Object
}

// Client manages the children of one owner, in the owner's namespace.
type Client struct {
	// Cluster reads from the cache and writes to the API server.
	Cluster client.Client
	// APIReader reads the objects that the cache's selectors exclude.
	APIReader client.Reader
	// Owner is the custom resource that is being reconciled.
	Owner client.Object
	// CanAdopt reports whether a child without a controller reference belongs to Owner. Nil adopts nothing.
	CanAdopt func(kind string, child client.Object) bool
	// Writes records each write until the cache reflects it.
	Writes *WriteLog
}

// Get returns the cached object called name, or nil if the cache does not hold it.
func (c *Client) Get[T any, P Object[T]](ctx context.Context, name string) (P, error) {
	existing := P(new(T))
	if err := c.Cluster.Get(ctx, client.ObjectKey{Namespace: c.Owner.GetNamespace(), Name: name}, existing); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return existing, nil
}

// CreateOrPatch creates desired, or patches the existing object with desired's
// labels and annotations and with the changes that mutate makes. Labels and
// annotations of other field managers are preserved. The returned object is
// nil if it does not exist or belongs to another owner.
func (c *Client) CreateOrPatch[T any, P Object[T]](ctx context.Context, desired P, mutate func(existing P)) (P, error) {
	existing, err := c.Get[T, P](ctx, desired.GetName())
	if err != nil {
		return nil, err
	}
	if existing == nil {
		setManagedAnnotations(desired, desired.GetAnnotations())
		if err := c.Create(ctx, desired); err != nil {
			return nil, err
		}
		return desired, nil
	}
	if err := c.CheckOwner(existing); err != nil {
		return nil, err
	}
	return existing, c.Patch(ctx, existing, func() {
		existing.SetLabels(mergeMaps(existing.GetLabels(), desired.GetLabels()))
		setManagedAnnotations(existing, desired.GetAnnotations())
		mutate(existing)
	})
}

// Create creates desired. If its name is taken, the error is an *OwnershipError or a *StaleCacheError.
func (c *Client) Create(ctx context.Context, desired client.Object) error {
	err := c.Cluster.Create(ctx, desired)
	if apierrors.IsAlreadyExists(err) {
		return c.resolveCollision(ctx, desired)
	}
	if err != nil {
		return fmt.Errorf("creating %s: %w", c.describeObject(desired), err)
	}
	c.Writes.recordWrite(desired, creation)
	log.FromContext(ctx).V(1).Info("Created", "object", c.describeObject(desired))
	return nil
}

// resolveCollision handles an object that has the name of desired but is not in
// the cache. If that object belongs to Owner, it restores the labels by which the cache selects.
func (c *Client) resolveCollision(ctx context.Context, desired client.Object) error {
	gvk, err := c.Cluster.GroupVersionKindFor(desired)
	if err != nil {
		return err
	}
	existing := &metav1.PartialObjectMetadata{}
	existing.SetGroupVersionKind(gvk)
	if err := c.APIReader.Get(ctx, client.ObjectKeyFromObject(desired), existing); err != nil {
		return err
	}
	existing.SetGroupVersionKind(gvk)
	if err := c.CheckOwner(existing); err != nil {
		return err
	}
	original := existing.DeepCopy()
	existing.Labels = mergeMaps(existing.Labels, desired.GetLabels())
	if !maps.Equal(existing.Labels, original.Labels) {
		if err := c.Cluster.Patch(ctx, existing, client.MergeFrom(original)); err != nil {
			return err
		}
	}
	return &StaleCacheError{Object: c.describeObject(existing)}
}

// Patch calls mutate, and sends the changes that it made to object, if any.
func (c *Client) Patch(ctx context.Context, object client.Object, mutate func()) error {
	original := object.DeepCopyObject().(client.Object)
	mutate()
	if equality.Semantic.DeepEqual(original, object) {
		return nil
	}
	if err := c.Cluster.Patch(ctx, object, newMergePatch(original)); err != nil {
		return fmt.Errorf("updating %s: %w", c.describeObject(object), err)
	}
	c.Writes.recordWrite(object, update)
	return nil
}

// PatchStatus sends the difference between original and modified to the status subresource.
func (c *Client) PatchStatus(ctx context.Context, original, modified client.Object) error {
	if err := c.Cluster.Status().Patch(ctx, modified, newMergePatch(original)); err != nil {
		return fmt.Errorf("updating the status of %s: %w", c.describeObject(modified), err)
	}
	c.Writes.recordWrite(modified, update)
	return nil
}

// newMergePatch clears the UID of original, so that the patch contains the
// object's UID and the API server rejects it for a later object of the same name.
func newMergePatch(original client.Object) client.Patch {
	original.SetUID("")
	return client.MergeFrom(original)
}

// Delete deletes existing, unless it is already terminating.
func (c *Client) Delete(ctx context.Context, existing client.Object) error {
	if !existing.GetDeletionTimestamp().IsZero() {
		return nil
	}
	if err := c.Cluster.Delete(ctx, existing, client.Preconditions{UID: new(existing.GetUID())}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", c.describeObject(existing), err)
	}
	c.Writes.recordWrite(existing, deletion)
	log.FromContext(ctx).V(1).Info("Deleted", "object", c.describeObject(existing))
	return nil
}

// DeleteIfOwned deletes the object called name if it exists and belongs to Owner.
func (c *Client) DeleteIfOwned[T any, P Object[T]](ctx context.Context, name string) error {
	existing, err := c.Get[T, P](ctx, name)
	if existing == nil || !c.isOwned(existing) {
		return err
	}
	return c.Delete(ctx, existing)
}

// getKind returns the kind of object, whose type must be in the scheme.
func (c *Client) getKind(object client.Object) string {
	gvk, _ := c.Cluster.GroupVersionKindFor(object)
	return gvk.Kind
}

func (c *Client) describeObject(object client.Object) string {
	return fmt.Sprintf("%s %q", c.getKind(object), object.GetName())
}
