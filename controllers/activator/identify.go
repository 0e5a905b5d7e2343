package activator

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/controllers/grant"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

// Cache indexes of the workspaces' Services.
const (
	indexTokenHash = "activator.tokenHash"
	indexHost      = "activator.host"
)

var errUnauthorized = wire.Errorf(wire.CodeUnauthorized, "Unauthorized")

// identifyWorkspace returns the key of the workspace that r is addressed to. All
// traffic arrives on one port under any host name, so the lookup is by token.
// The host only distinguishes workspaces that share a token.
func (c workspaceClient) identifyWorkspace(r *http.Request) (types.NamespacedName, error) {
	token := bearer.ExtractToken(r.Header)
	if token == "" {
		return types.NamespacedName{}, errUnauthorized
	}
	tokenMatches, err := c.findServices(r, token)
	if err != nil {
		return types.NamespacedName{}, err
	}
	host := normalizeHost(r.Host)
	hostMatches, err := c.listServices(r, indexHost, host)
	if err != nil {
		return types.NamespacedName{}, err
	}
	if len(hostMatches) > 0 { // A workspace's token is invalid at the host of another workspace.
		tokenMatches = slices.DeleteFunc(tokenMatches, func(s corev1.Service) bool { return !slices.Contains(extractHosts(&s), host) })
	}
	switch len(tokenMatches) {
	case 0:
		return types.NamespacedName{}, errUnauthorized
	case 1:
		return client.ObjectKeyFromObject(&tokenMatches[0]), nil
	}
	return types.NamespacedName{}, wire.Errorf(wire.CodeWorkspaceMismatch,
		"several workspaces have this token, and host %q does not identify one of them: use its public host or NAME.NAMESPACE.svc", host)
}

// findServices returns the Services of the workspaces that accept token, as a grant's or as the workspace token.
func (c workspaceClient) findServices(r *http.Request, token string) ([]corev1.Service, error) {
	key, isGrant, err := grant.FindWorkspace(r.Context(), c.cluster, token)
	if err != nil {
		return nil, err
	}
	if !isGrant {
		return c.listServices(r, indexTokenHash, bearer.HashToken(token))
	}
	services := make([]corev1.Service, 1)
	if err := c.cluster.Get(r.Context(), key, &services[0], client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return services, nil
}

func (c workspaceClient) listServices(r *http.Request, index, value string) ([]corev1.Service, error) {
	var list corev1.ServiceList
	err := c.cluster.List(r.Context(), &list, client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// normalizeHost removes the port from hostPort, and the cluster domain from a Service's DNS name.
func normalizeHost(hostPort string) string {
	host := strings.ToLower(strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), "."))
	if labels := strings.SplitN(host, ".", 4); len(labels) == 4 && labels[2] == "svc" {
		return strings.Join(labels[:3], ".")
	}
	return host
}

func extractTokenHash(service client.Object) []string {
	// The name check excludes a user's copy of a workspace's Service, which has the same labels.
	if hash := service.GetAnnotations()[v1alpha1.AnnotationTokenHash]; hash != "" && service.GetLabels()[v1alpha1.LabelWorkspace] == service.GetName() {
		return []string{hash}
	}
	return nil
}

func extractHosts(object client.Object) []string {
	service := object.(*corev1.Service)
	qualified := service.Name + "." + service.Namespace
	hosts := append([]string{service.Name, qualified, qualified + ".svc"}, service.Spec.ClusterIPs...)
	if public := service.Annotations[v1alpha1.AnnotationHost]; public != "" {
		hosts = append(hosts, normalizeHost(public))
	}
	return hosts
}
