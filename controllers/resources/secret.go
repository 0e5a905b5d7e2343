package resources

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// SecretReference identifies a Secret that the workspace reads.
type SecretReference struct {
	Name string
	// Key is empty if every key is read.
	Key      string
	Optional bool
	// RejectBlank means that an empty value is an error.
	RejectBlank bool
	// Field is the path of the spec field that references the Secret.
	Field string
}

// GeneratedSecretName returns the name of the token Secret that the operator creates.
func (w *Workspace) GeneratedSecretName() string { return w.Name + "-token" }

// GetTokenSecret returns the location of the workspace token.
func (w *Workspace) GetTokenSecret() SecretReference {
	ref := dereference(w.Spec.Auth.TokenSecretRef)
	return SecretReference{
		Name:  cmp.Or(ref.Name, w.GeneratedSecretName()),
		Key:   cmp.Or(ref.Key, v1alpha1.DefaultTokenKey),
		Field: "auth.tokenSecretRef",
	}
}

// BuildTokenSecret returns the Secret for a generated token.
func (w *Workspace) BuildTokenSecret(token string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: buildChildMeta(w, w.GeneratedSecretName()),
		Data:       map[string][]byte{v1alpha1.DefaultTokenKey: []byte(token)},
	}
}

// GetGitSecret returns the Secret with the repository's credentials, and whether the workspace has one.
func (w *Workspace) GetGitSecret() (SecretReference, bool) { return getGitSecret(&w.Spec) }

func getGitSecret(spec *v1alpha1.QwenWorkspaceSpec) (SecretReference, bool) {
	ref := dereference(spec.Git).SecretRef
	return SecretReference{Name: dereference(ref).Name, Field: "git.secretRef"}, ref != nil
}

// CertificateSecretName returns the name of the Ingress's TLS Secret, or "" if
// there is no such Secret in the workspace's namespace.
func (w *Workspace) CertificateSecretName() string {
	expose := dereference(w.Spec.Expose)
	if expose.Annotations["projectcontour.io/tls-cert-namespace"] != "" {
		return ""
	}
	return expose.TLSSecretName
}

// ListPodSecrets lists the Secrets that the pod requires, and whose changes replace the pod.
func (w *Workspace) ListPodSecrets() []SecretReference { return listPodSecrets(&w.Spec) }

func listPodSecrets(spec *v1alpha1.QwenWorkspaceSpec) []SecretReference {
	var secrets []SecretReference
	if key := getModelKeySelector(spec.Model); key != nil {
		secrets = append(secrets, SecretReference{Name: key.Name, Key: key.Key, RejectBlank: true, Field: "model.apiKeySecretRef"})
	}
	if secret, ok := getGitSecret(spec); ok && spec.Git.AllowPush {
		secrets = append(secrets, secret)
	}
	for _, variable := range spec.Agent.Env {
		if ref := dereference(variable.ValueFrom).SecretKeyRef; ref != nil {
			secrets = append(secrets, SecretReference{Name: ref.Name, Key: ref.Key, Optional: dereference(ref.Optional), Field: "agent.env"})
		}
	}
	for _, source := range spec.Agent.EnvFrom {
		if ref := source.SecretRef; ref != nil {
			secrets = append(secrets, SecretReference{Name: ref.Name, Optional: dereference(ref.Optional), Field: "agent.envFrom"})
		}
	}
	return secrets
}

// ListSecrets lists every Secret whose values the workspace uses.
func (w *Workspace) ListSecrets() []SecretReference {
	secrets := append(w.ListPodSecrets(), w.GetTokenSecret())
	if secret, ok := w.GetGitSecret(); ok && !w.Spec.Git.AllowPush {
		secrets = append(secrets, secret)
	}
	return secrets
}

// getModelKeySelector returns nil if model is nil or has no API key.
func getModelKeySelector(model *v1alpha1.Model) *corev1.SecretKeySelector {
	ref := dereference(model).APIKeySecretRef
	if ref == nil {
		return nil
	}
	return &corev1.SecretKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: ref.Name},
		Key:                  cmp.Or(ref.Key, v1alpha1.DefaultAPIKeyKey),
	}
}
