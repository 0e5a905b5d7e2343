package workspace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/apply"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

// valueDigest is all that the operator retains of a value in a Secret or a ConfigMap.
type valueDigest struct {
	checksum string
	blank    bool
	// Either tokenHash is set, or tokenError reports why the value is not a valid token.
	tokenHash, tokenError string
}

func computeDigest(value string) valueDigest {
	token := bearer.ParseToken(value)
	digest := valueDigest{checksum: bearer.HashToken(value), blank: token == ""}
	switch {
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		digest.tokenError = "it must be one line of printable ASCII without spaces, saved as UTF-8"
	case len(token) < v1alpha1.MinTokenLength:
		digest.tokenError = fmt.Sprintf("it must have at least %d characters", v1alpha1.MinTokenLength)
	default:
		digest.tokenHash = bearer.HashToken(token)
	}
	return digest
}

// digestCache stores the digests of referenced objects. The manager's cache
// holds only metadata, so an object is read from the API server once per resource version.
type digestCache struct {
	kind             string // Secret or ConfigMap.
	cache, apiReader client.Reader
	entries          sync.Map // types.NamespacedName to *digestEntry
}

type digestEntry struct {
	resourceVersion string
	// digests has an entry for each key, and one for the whole object under "".
	digests map[string]valueDigest
}

// getDigests returns nil for an object that does not exist.
func (c *digestCache) getDigests(ctx context.Context, key types.NamespacedName) (map[string]valueDigest, error) {
	metadata, err := getCachedMetadata(ctx, c.cache, c.kind, key)
	if err != nil {
		return nil, err
	}
	if stored, ok := c.entries.Load(key); ok && metadata != nil {
		if entry := stored.(*digestEntry); entry.resourceVersion == metadata.ResourceVersion {
			return entry.digests, nil
		}
	}
	// Read even an object that the cache lacks: it may have been applied together with the workspace.
	object, data, err := c.fetchData(ctx, key)
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return c.storeDigests(object, data), nil
}

func (c *digestCache) fetchData(ctx context.Context, key types.NamespacedName) (client.Object, map[string][]byte, error) {
	if c.kind == "Secret" {
		secret := &corev1.Secret{}
		err := c.apiReader.Get(ctx, key, secret)
		return secret, secret.Data, err
	}
	configMap, data := &corev1.ConfigMap{}, map[string][]byte{}
	err := c.apiReader.Get(ctx, key, configMap)
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return configMap, data, err
}

func (c *digestCache) storeDigests(object client.Object, data map[string][]byte) map[string]valueDigest {
	digests := make(map[string]valueDigest, len(data)+1)
	var summary strings.Builder
	for _, key := range slices.Sorted(maps.Keys(data)) {
		digests[key] = computeDigest(string(data[key]))
		summary.WriteString(key + "=" + digests[key].checksum + "\n")
	}
	digests[""] = valueDigest{checksum: bearer.HashToken(summary.String())}
	c.entries.Store(client.ObjectKeyFromObject(object), &digestEntry{resourceVersion: object.GetResourceVersion(), digests: digests})
	return digests
}

// newEvictionPredicate returns a watch predicate that passes every event, and evicts the entries of deleted objects.
func (c *digestCache) newEvictionPredicate() predicate.Predicate {
	return predicate.Funcs{DeleteFunc: func(e event.DeleteEvent) bool {
		c.entries.Delete(client.ObjectKeyFromObject(e.Object))
		return true
	}}
}

// getCachedMetadata returns nil for an object that is not in cache.
func getCachedMetadata(ctx context.Context, cache client.Reader, kind string, key types.NamespacedName) (*metav1.PartialObjectMetadata, error) {
	metadata := apply.NewMetadata(kind)
	if err := cache.Get(ctx, key, metadata); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return metadata, nil
}
