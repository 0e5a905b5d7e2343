package apply

import (
	"context"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxCacheLag bounds the wait for a created object that was deleted before the cache held it.
const maxCacheLag = 5 * time.Second

// WriteLog lists the writes for one owner that the cache may not reflect yet.
// A reconciliation that read stale objects would repeat a write or revert a
// decision. The controller-runtime client's option for read-your-writes
// consistency does not work with a multi-namespace cache.
//
// The zero value is an empty log. It is not safe for concurrent use.
type WriteLog struct{ pending []write }

type operation int

const (
	creation operation = iota
	update
	deletion
)

type write struct {
	operation       operation
	objectType      reflect.Type
	gvk             schema.GroupVersionKind // Identifies the kind of a metadata-only object.
	key             types.NamespacedName
	uid             types.UID
	resourceVersion string
	time            time.Time
}

// NewMetadata returns an empty object for reading the core kind from a metadata-only cache.
func NewMetadata(kind string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
}

func (l *WriteLog) recordWrite(object client.Object, operation operation) {
	if secret, ok := object.(*corev1.Secret); ok { // The cache holds only the metadata of Secrets.
		metadata := NewMetadata("Secret")
		metadata.ObjectMeta = secret.ObjectMeta
		object = metadata
	}
	l.pending = append(l.pending, write{
		operation:       operation,
		objectType:      reflect.TypeOf(object).Elem(),
		gvk:             object.GetObjectKind().GroupVersionKind(),
		key:             client.ObjectKeyFromObject(object),
		uid:             object.GetUID(),
		resourceVersion: object.GetResourceVersion(),
		time:            time.Now(),
	})
}

// PruneObserved removes the writes that cache reflects.
func (l *WriteLog) PruneObserved(ctx context.Context, cache client.Reader) {
	l.pending = slices.DeleteFunc(l.pending, func(w write) bool { return w.isObserved(ctx, cache) })
	if l.IsEmpty() {
		l.pending = nil // Releases the array: there is one log for each workspace.
	}
}

// IsEmpty reports whether no write is pending.
func (l *WriteLog) IsEmpty() bool { return len(l.pending) == 0 }

func (w write) isObserved(ctx context.Context, cache client.Reader) bool {
	cached := reflect.New(w.objectType).Interface().(client.Object)
	cached.GetObjectKind().SetGroupVersionKind(w.gvk)
	switch err := cache.Get(ctx, w.key, cached, client.UnsafeDisableDeepCopy); {
	case err != nil:
		return apierrors.IsNotFound(err) && w.operation != creation || time.Since(w.time) > maxCacheLag
	case w.operation == deletion:
		return cached.GetUID() != w.uid || !cached.GetDeletionTimestamp().IsZero()
	}
	order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), w.resourceVersion)
	return err != nil || order >= 0
}
