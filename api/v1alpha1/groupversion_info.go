// Package v1alpha1 holds the custom resources, and the names of the
// labels, annotations and ports that other programs use to find a workspace's objects.
//
// +kubebuilder:object:generate=true
// +groupName=qwenworkspace.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is the kind of a workspace.
const Kind = "QwenWorkspace"

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "qwenworkspace.dev", Version: "v1alpha1"}

// AddToScheme registers this API's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &QwenWorkspace{}, &QwenWorkspaceList{})
	scheme.AddKnownTypes(GroupVersion, &QwenWorkspaceTemplate{}, &QwenWorkspaceTemplateList{}, &QwenTask{}, &QwenTaskList{})
	scheme.AddKnownTypes(GroupVersion, &QwenAccessGrant{}, &QwenAccessGrantList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
