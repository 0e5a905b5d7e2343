package resources

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// Values for fields that neither the workspace, its template nor the chart's defaults set.
const (
	DefaultAgentImage   = "ghcr.io/qwenlm/qwen-code:0.35.1"
	DefaultGitImage     = "docker.io/alpine/git:v2.49.1"
	DefaultSleepAfter   = time.Hour
	defaultIdleTimeout  = time.Minute
	defaultSessionGrace = 30 * time.Minute
	defaultVolumeSize   = "10Gi"
)

// builtInDefaults is the last layer of defaults.
var builtInDefaults = v1alpha1.QwenWorkspaceSpec{
	Agent: v1alpha1.Agent{Image: DefaultAgentImage, Resources: &corev1.ResourceRequirements{
		// Qwen Code uses about 500 MB during a turn; the remainder is for the commands that it runs.
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("768Mi")},
		Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("4Gi")},
	}},
	Storage:  v1alpha1.Storage{Size: new(resource.MustParse(defaultVolumeSize)), WhenDeleted: v1alpha1.Retain},
	Sessions: v1alpha1.Sessions{Grace: &v1alpha1.Duration{Duration: defaultSessionGrace}},
	Network:  v1alpha1.Network{Isolation: v1alpha1.IsolationDefault},
}

// Workspace is a QwenWorkspace with all defaults applied. It shares memory with
// the QwenWorkspace, its template and the Config, so none of them may be modified.
type Workspace struct {
	metav1.ObjectMeta
	// Spec has a non-nil Git. Its Model and Network.Proxy are nil unless they are in effect.
	Spec v1alpha1.QwenWorkspaceSpec

	// declaredSpec is the spec before defaults were applied.
	declaredSpec *v1alpha1.QwenWorkspaceSpec
	// template is nil if the workspace has no template.
	template *v1alpha1.QwenWorkspaceSpec
	config   *Config
}

// Resolve applies the defaults, but no template, to the fields that workspace omits.
func (c *Config) Resolve(workspace *v1alpha1.QwenWorkspace) *Workspace {
	return c.ResolveWithTemplate(workspace, nil)
}

// ResolveWithTemplate applies template, which may be nil, and then the defaults to the fields that workspace omits.
func (c *Config) ResolveWithTemplate(workspace *v1alpha1.QwenWorkspace, template *v1alpha1.QwenWorkspaceTemplate) *Workspace {
	w := &Workspace{ObjectMeta: workspace.ObjectMeta, Spec: workspace.Spec, declaredSpec: &workspace.Spec, config: c}
	if template != nil {
		w.template = &template.Spec
		w.Spec = mergeSpec(w.Spec, w.template)
	}
	w.Spec = mergeSpec(mergeSpec(w.Spec, &c.Defaults), &builtInDefaults)
	if dereference(w.Spec.Model).BaseURL == "" {
		w.Spec.Model = nil
	}
	if dereference(w.Spec.Network.Proxy).URL == "" {
		w.Spec.Network.Proxy = nil
	}
	if w.Spec.Expose != nil {
		w.Spec.Expose.Host = c.ResolveHost(workspace)
	}
	return w
}

// listPodTemplates returns the patches of the pod, each of which may be nil, in the order in which they apply.
func (w *Workspace) listPodTemplates() []*v1alpha1.PodTemplate {
	return []*v1alpha1.PodTemplate{w.config.Defaults.PodTemplate, dereference(w.template).PodTemplate, w.Spec.PodTemplate}
}

// ResolveHost returns the public host that workspace requests, or "".
func (c *Config) ResolveHost(workspace *v1alpha1.QwenWorkspace) string {
	switch expose := workspace.Spec.Expose; {
	case expose == nil:
		return ""
	case expose.Host != "" || c.Domain == "":
		return expose.Host
	}
	// A single DNS label, so that a wildcard certificate covers the host.
	label := workspace.Name + "-" + workspace.Namespace
	if len(label) > validation.DNS1123LabelMaxLength {
		suffix := "-" + computeDigest(label)[:8]
		label = strings.TrimRight(label[:validation.DNS1123LabelMaxLength-len(suffix)], "-") + suffix
	}
	return label + "." + c.Domain
}

// getIdleTimeout also applies to a workspace that is not exposed, so that exposing it does not replace the pod.
func getIdleTimeout(w *Workspace) time.Duration {
	for _, expose := range []*v1alpha1.Expose{w.Spec.Expose, dereference(w.template).Expose, w.config.Defaults.Expose} {
		if timeout := dereference(expose).IdleTimeout; timeout != nil {
			return timeout.Duration
		}
	}
	return defaultIdleTimeout
}

// buildChildMeta returns the metadata of an object that the workspace owns.
func buildChildMeta(w *Workspace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:      name,
		Namespace: w.Namespace,
		Labels: map[string]string{
			v1alpha1.LabelWorkspace:        w.Name,
			"app.kubernetes.io/name":       "qwen-workspace",
			"app.kubernetes.io/managed-by": "qwen-operator",
		},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(w, v1alpha1.GroupVersion.WithKind(v1alpha1.Kind))},
	}
}

// mergeMaps returns a new map in which later layers override earlier ones.
func mergeMaps(layers ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

// dereference returns *pointer, or the zero value if pointer is nil.
func dereference[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
