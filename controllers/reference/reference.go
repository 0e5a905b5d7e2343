// Package reference reads the objects that a workspace's spec references.
package reference

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// GetTemplate returns the template that spec names, or nil if spec names none or
// the template does not exist. The result is shared and must not be modified.
func GetTemplate(ctx context.Context, cache, apiReader client.Reader, namespace string, spec *v1alpha1.QwenWorkspaceSpec) (*v1alpha1.QwenWorkspaceTemplate, error) {
	if spec.TemplateRef == nil {
		return nil, nil
	}
	key, template := client.ObjectKey{Namespace: namespace, Name: spec.TemplateRef.Name}, &v1alpha1.QwenWorkspaceTemplate{}
	err := cache.Get(ctx, key, template, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) { // The template may have been applied together with spec.
		err = apiReader.Get(ctx, key, template)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return template, nil
}

// ReadSecretValues returns the values that secrets select. It skips the Secrets and keys that do not exist.
func ReadSecretValues(ctx context.Context, apiReader client.Reader, namespace string, secrets ...resources.SecretReference) ([]string, error) {
	var values []string
	for _, selector := range secrets {
		var secret corev1.Secret
		if err := apiReader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: selector.Name}, &secret); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		for key, value := range secret.Data {
			if selector.Key == "" || selector.Key == key {
				values = append(values, string(value))
			}
		}
	}
	return values, nil
}
