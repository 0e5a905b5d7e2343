package workspace

import (
	"strconv"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// The annotations with which the Cluster Autoscaler and Karpenter decide whether they may evict a pod.
const (
	annotationSafeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	annotationDoNotDisrupt = "karpenter.sh/do-not-disrupt"
)

// evictionPolicy decides whether node autoscalers may evict a workspace's pod.
// Its annotations are not part of the pod's revision, so changing them does not replace the pod.
type evictionPolicy struct {
	// sleepEnabled is false for an operator without an activator.
	sleepEnabled bool
}

// setAnnotations protects a pod that willSleep, because sleep frees its node
// without interrupting a turn. Protecting any other pod would keep its node
// indefinitely. A podTemplate that sets either annotation overrides the policy.
func (p evictionPolicy) setAnnotations(annotations map[string]string, template *v1alpha1.PodTemplate, willSleep bool) {
	if setsEvictionAnnotation(template) {
		return
	}
	protected := willSleep && p.sleepEnabled
	annotations[annotationSafeToEvict] = strconv.FormatBool(!protected)
	delete(annotations, annotationDoNotDisrupt)
	if protected {
		annotations[annotationDoNotDisrupt] = "true"
	}
}

func setsEvictionAnnotation(template *v1alpha1.PodTemplate) bool {
	return template != nil && (template.Metadata.Annotations[annotationSafeToEvict] != "" || template.Metadata.Annotations[annotationDoNotDisrupt] != "")
}
