// Package resources builds the objects that make up a workspace.
//
// The builders are pure: no client, clock or globals. Each sets every field
// that the API server would default and the reconciler compares, so that an
// unchanged workspace compares equal and causes no write.
package resources

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// proxyURLPattern is the CRD's rule for network.proxy.url.
var proxyURLPattern = regexp.MustCompile(`^https?://[^/@?#\s]+/?$`)

// Config holds the operator's settings that apply to every workspace.
type Config struct {
	// DaemonImage contains /qwend.
	DaemonImage           string            `json:"-"`
	DaemonImagePullPolicy corev1.PullPolicy `json:"daemonImagePullPolicy"`
	// GitImage contains git, git-lfs and sh.
	GitImage string `json:"gitImage"`
	// Domain is the DNS suffix of the host of an exposed workspace that specifies no host.
	Domain        string                     `json:"domain"`
	NetworkPolicy NetworkConfig              `json:"networkPolicy"`
	Defaults      v1alpha1.QwenWorkspaceSpec `json:"workspaceDefaults"`
	// OpenShift is true if the cluster is OpenShift, which assigns user IDs and has its own DNS port.
	OpenShift bool `json:"-"`
}

// NetworkConfig holds the cluster's settings for the workspaces' NetworkPolicies.
type NetworkConfig struct {
	// PodCIDRs are the cluster's pod ranges. If empty, any private address is assumed to be a workspace's.
	PodCIDRs []netip.Prefix `json:"podCIDRs"`
	// Monitoring lists the peers that may reach the admin port.
	Monitoring []networkingv1.NetworkPolicyPeer `json:"monitoring"`
	// OperatorNamespace is empty for an operator outside the cluster.
	OperatorNamespace string `json:"-"`
}

// Parse decodes the YAML configuration in data into c. Fields that data omits keep their values.
func (c *Config) Parse(data []byte) error {
	if err := yaml.UnmarshalStrict(data, c); err != nil {
		return err
	}
	if problems := validation.IsDNS1123Subdomain(c.Domain); c.Domain != "" && len(problems) > 0 {
		return fmt.Errorf("domain %q: %s", c.Domain, problems[0])
	}
	return validateDefaults(&c.Defaults)
}

// validateDefaults checks what no CRD validates. An invalid value in these
// fields could delete volumes, disable TLS or expose a credential.
func validateDefaults(defaults *v1alpha1.QwenWorkspaceSpec) error {
	git, expose, proxy := dereference(defaults.Git), dereference(defaults.Expose), defaults.Network.Proxy
	switch {
	case git.URL != "", git.Ref != "", git.SecretRef != nil, git.AllowPush,
		expose.Host != "", defaults.Storage.ExistingClaim != "", defaults.Auth.TokenSecretRef != nil, defaults.Suspended:
		return errors.New("workspaceDefaults must not set git.url, git.ref, git.secretRef, git.allowPush, " +
			"expose.host, storage.existingClaim, auth.tokenSecretRef or suspended: each is specific to one workspace")
	case defaults.TemplateRef != nil, git.AllowedURLPrefixes != nil:
		return errors.New("workspaceDefaults must not set templateRef or git.allowedURLPrefixes")
	case expose.IdleTimeout != nil && expose.IdleTimeout.Duration < 3*time.Second:
		return errors.New("workspaceDefaults.expose.idleTimeout must be at least 3s")
	case !slices.Contains([]v1alpha1.RetentionPolicy{"", v1alpha1.Retain, v1alpha1.Delete}, defaults.Storage.WhenDeleted):
		return errors.New("workspaceDefaults.storage.whenDeleted must be Retain or Delete")
	case !slices.Contains([]v1alpha1.TLSMode{"", v1alpha1.TLSExternal, v1alpha1.TLSNone}, expose.TLS):
		return errors.New("workspaceDefaults.expose.tls must be External or None")
	case expose.TLS != "" && expose.TLSSecretName != "":
		return errors.New("workspaceDefaults.expose: specify tlsSecretName or tls, not both")
	case defaults.Model != nil && (defaults.Model.Name == "" || defaults.Model.BaseURL == ""):
		return errors.New("workspaceDefaults.model needs both name and baseURL")
	case !slices.Contains([]v1alpha1.ModelProtocol{"", v1alpha1.ProtocolOpenAI, v1alpha1.ProtocolAnthropic, v1alpha1.ProtocolGemini}, dereference(defaults.Model).Protocol):
		return errors.New("workspaceDefaults.model.protocol must be OpenAI, Anthropic or Gemini")
	case proxy != nil && !proxyURLPattern.MatchString(proxy.URL):
		return errors.New("workspaceDefaults.network.proxy.url must be an http or https URL with no credentials and no path")
	case defaults.Network.CABundleRef != nil && defaults.Network.CABundleRef.Name == "":
		return errors.New("workspaceDefaults.network.caBundleRef needs name")
	}
	if _, err := mergeTemplate(&corev1.Pod{}, defaults.PodTemplate); err != nil {
		return fmt.Errorf("workspaceDefaults.%w", err)
	}
	return nil
}
