package apply

import (
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// setManagedAnnotations adds desired to the annotations of object, and removes
// the annotations that an earlier call added and that desired lacks.
func setManagedAnnotations(object client.Object, desired map[string]string) {
	annotations := mergeMaps(object.GetAnnotations(), nil)
	for key := range strings.SplitSeq(annotations[v1alpha1.AnnotationManagedKeys], ",") {
		delete(annotations, key)
	}
	delete(annotations, v1alpha1.AnnotationManagedKeys)
	maps.Copy(annotations, desired)
	if len(desired) > 0 {
		annotations[v1alpha1.AnnotationManagedKeys] = strings.Join(slices.Sorted(maps.Keys(desired)), ",")
	}
	object.SetAnnotations(annotations)
}

// mergeMaps returns a new map with the entries of base and overrides.
func mergeMaps(base, overrides map[string]string) map[string]string {
	merged := make(map[string]string, len(base)+len(overrides))
	maps.Copy(merged, base)
	maps.Copy(merged, overrides)
	return merged
}
