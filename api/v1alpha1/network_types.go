package v1alpha1

import networkingv1 "k8s.io/api/networking/v1"

// TLSMode selects how a host without tlsSecretName is served.
//
// +kubebuilder:validation:Enum=External;None
type TLSMode string

const (
	// TLSExternal means that the Gateway, the ingress controller or a load balancer holds the certificate.
	TLSExternal TLSMode = "External"
	// TLSNone serves the workspace, and its token, in clear text.
	TLSNone TLSMode = "None"
)

// Expose publishes a workspace through an Ingress or an HTTPRoute.
//
// +kubebuilder:validation:XValidation:rule="!has(self.host) || has(self.tlsSecretName) || has(self.tls)",message="a host needs tlsSecretName, or tls: External (a proxy holds the certificate), or tls: None (clear text)"
// +kubebuilder:validation:XValidation:rule="!(has(self.tlsSecretName) && has(self.tls))",message="specify tlsSecretName or tls, not both"
// +kubebuilder:validation:XValidation:rule="!(has(self.gateway) && has(self.ingressClassName))",message="specify gateway or ingressClassName, not both"
// +kubebuilder:validation:XValidation:rule="!(has(self.gateway) && has(self.tlsSecretName))",message="a Gateway holds its own certificates: use tls: External"
type Expose struct {
	// Host defaults to NAME-NAMESPACE under the chart's domain.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="!format.dns1123Subdomain().validate(self).hasValue() && !isIP(self)",message="must be a lowercase DNS name with no scheme, port or wildcard"
	Host string `json:"host,omitempty"`
	// IngressClassName defaults to the cluster's default class.
	IngressClassName ObjectName `json:"ingressClassName,omitempty"`
	// Gateway selects an HTTPRoute instead of an Ingress.
	Gateway *GatewayRef `json:"gateway,omitempty"`
	// Annotations are added to the Ingress or HTTPRoute, and override the operator's.
	Annotations map[string]string `json:"annotations,omitempty"`
	// IdleTimeout is the shortest idle timeout of the proxies in front of the workspace.
	// The heartbeat, the keep-alive and the minimum session grace are derived from it. Default: 60s.
	// +kubebuilder:validation:XValidation:rule="type(self) == string && duration(self) >= duration('3s') && duration(self) <= duration('24h')",message="must be between 3s and 24h"
	IdleTimeout *Duration `json:"idleTimeout,omitempty"`
	// TLSSecretName names the Secret with the Ingress's certificate.
	TLSSecretName ObjectName `json:"tlsSecretName,omitempty"`
	// TLS is required for a host without tlsSecretName.
	TLS TLSMode `json:"tls,omitempty"`
}

// GatewayRef names a Gateway.
type GatewayRef struct {
	// Name is the Gateway's name.
	Name ObjectName `json:"name"`
	// Namespace defaults to the workspace's.
	Namespace ObjectName `json:"namespace,omitempty"`
	// SectionName selects one listener. Default: with `tls: External`, the
	// Gateway's HTTPS port if it has one; otherwise every listener.
	SectionName ObjectName `json:"sectionName,omitempty"`
}

// Isolation selects the workspace's NetworkPolicy.
//
// +kubebuilder:validation:Enum=Default;None
type Isolation string

const (
	// IsolationDefault blocks traffic between workspaces, and egress to private address ranges.
	IsolationDefault Isolation = "Default"
	// IsolationNone creates no NetworkPolicy.
	IsolationNone Isolation = "None"
)

// Network configures the NetworkPolicy, the HTTP proxy and the trusted certificate authorities.
type Network struct {
	// Isolation defaults to Default.
	Isolation Isolation `json:"isolation,omitempty"`
	// Egress lists NetworkPolicy rules that are added to the default rules.
	// +listType=atomic
	Egress []networkingv1.NetworkPolicyEgressRule `json:"egress,omitempty"`
	// Ingress lists NetworkPolicy peers that may reach the daemon's API, in addition to the default peers.
	// +listType=atomic
	Ingress []networkingv1.NetworkPolicyPeer `json:"ingress,omitempty"`
	// Proxy is the HTTP proxy for the clone, the model, MCP servers and the agent's
	// commands. It replaces the default proxy as a whole; `proxy: {}` declines the default proxy.
	Proxy *HTTPProxy `json:"proxy,omitempty"`
	// CABundleRef selects PEM certificates that are trusted in addition to each
	// image's certificate authorities. A change of the certificates replaces the pod.
	CABundleRef *ConfigMapKeyRef `json:"caBundleRef,omitempty"`
}

// HTTPProxy is a forward proxy. The empty value means direct connections.
//
// +kubebuilder:validation:XValidation:rule="!has(self.noProxy) || has(self.url)",message="noProxy needs url"
type HTTPProxy struct {
	// URL is the proxy's address, such as `http://proxy.corp.example:3128`. The NetworkPolicy allows egress to it.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^/@?#[:space:]]+/?$') && isURL(self)",message="must be an http or https URL with no credentials and no path"
	URL string `json:"url,omitempty"`
	// NoProxy lists the hosts, domain suffixes and CIDR ranges that are reached
	// directly. Loopback, `.svc` and `.cluster.local` are always included.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=260
	// +kubebuilder:validation:items:Pattern=`^[^\s,]+$`
	NoProxy []string `json:"noProxy,omitempty"`
}
