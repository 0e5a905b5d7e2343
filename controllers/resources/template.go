package resources

import (
	"errors"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// IsTemplateMissing reports whether the workspace references a template that does not
// exist. Spec then lacks the template's values, and must not be applied to any object.
func (w *Workspace) IsTemplateMissing() bool { return w.Spec.TemplateRef != nil && w.template == nil }

// IsGitCredentialWithheld reports whether the template's git credential would be inherited, but for git.url.
func (w *Workspace) IsGitCredentialWithheld() bool {
	return dereference(dereference(w.template).Git).SecretRef != nil && w.Spec.Git.URL != "" && w.Spec.Git.SecretRef == nil
}

// GetTemplateValues returns the value of status.template.
func (w *Workspace) GetTemplateValues() (values v1alpha1.TemplateValues) {
	if dereference(w.declaredSpec.Git).Ref == "" {
		values.GitRef = w.Spec.Git.Ref
	}
	if w.declaredSpec.SleepAfter == nil {
		values.SleepAfter = dereference(w.template).SleepAfter
	}
	return values
}

// ValidateInheritance applies the rules that involve both the workspace and its template, which no CRD can check.
func (w *Workspace) ValidateInheritance() error {
	if w.template == nil {
		return nil
	}
	git, declared := w.Spec.Git, w.declaredSpec
	if git.URL == "" && (git.SecretRef != nil || git.Ref != "") {
		return errors.New("git.secretRef and git.ref need git.url, which neither the workspace nor its template sets")
	}
	// A proxy reads clear text, and with the workspace's own caBundleRef also TLS.
	proxyURL := dereference(declared.Network.Proxy).URL
	if proxyURL == "" || proxyURL == dereference(mergeNetwork(w.template.Network, w.config.Defaults.Network).Proxy).URL {
		return nil
	}
	if declared.Model == nil && getModelKeySelector(w.template.Model) != nil {
		return errors.New("network.proxy would carry the template's model key: remove it, or set the workspace's own model")
	}
	if dereference(declared.Git).SecretRef == nil && git.SecretRef != nil {
		return errors.New("network.proxy would carry the template's git credential: remove it, or set the workspace's own git.secretRef")
	}
	return nil
}
