package apply

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// OwnershipError reports that a child's name is taken by an object of another owner.
type OwnershipError struct {
	// Object is the kind and name of the conflicting object.
	Object string
	// OwnerKind is the kind of the owner that is being reconciled.
	OwnerKind string
	// AwaitingCleanup is true if the object belongs to a deleted owner of the
	// same kind and name, so that the garbage collector will delete it.
	AwaitingCleanup bool
}

func (e *OwnershipError) Error() string {
	if e.AwaitingCleanup {
		return e.Object + " belongs to a deleted " + e.OwnerKind + " of the same name"
	}
	return e.Object + " exists and does not belong to this " + e.OwnerKind
}

// StaleCacheError reports that a child exists but is not in the cache yet.
type StaleCacheError struct {
	// Object is the kind and name of the child.
	Object string
}

func (e *StaleCacheError) Error() string { return e.Object + " is not in the operator's cache yet" }

// CheckOwner returns an *OwnershipError unless existing belongs to Owner.
func (c *Client) CheckOwner(existing client.Object) error {
	if c.isOwned(existing) {
		return nil
	}
	controller, ownerKind := metav1.GetControllerOfNoCopy(existing), c.getKind(c.Owner)
	return &OwnershipError{
		Object:          c.describeObject(existing),
		OwnerKind:       ownerKind,
		AwaitingCleanup: controller != nil && controller.Kind == ownerKind && controller.Name == c.Owner.GetName(),
	}
}

func (c *Client) isOwned(existing client.Object) bool {
	if controller := metav1.GetControllerOfNoCopy(existing); controller != nil {
		return controller.UID == c.Owner.GetUID()
	}
	return c.CanAdopt != nil && c.CanAdopt(c.getKind(existing), existing)
}
