package resources

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
)

// Destination is a server that the workspace's spec references.
type Destination struct {
	Host string
	Port int32
	// IsProxy marks network.proxy, which the NetworkPolicy also allows by its resolved addresses.
	IsProxy bool
}

// ListDestinations returns the servers of the model, the repository and the HTTP proxy.
func (w *Workspace) ListDestinations() []Destination {
	var destinations []Destination
	for _, address := range []string{dereference(w.Spec.Model).BaseURL, w.Spec.Git.URL} {
		if destination, ok := ParseDestination(address); ok {
			destinations = append(destinations, destination)
		}
	}
	if proxy, ok := ParseDestination(dereference(w.Spec.Network.Proxy).URL); ok {
		proxy.IsProxy = true
		destinations = append(destinations, proxy)
	}
	return destinations
}

// ParseDestination parses a URL, or git's form user@host:path.
func ParseDestination(address string) (Destination, bool) {
	remote, err := gitremote.Parse(address)
	if err != nil {
		return Destination{}, false
	}
	host, portText, _ := net.SplitHostPort(remote.Address()) // On an error portText is empty, which is rejected below.
	port, err := strconv.ParseUint(portText, 10, 16)
	destination := Destination{Host: strings.ToLower(strings.TrimSuffix(host, ".")), Port: int32(port)}
	return destination, err == nil && destination.Host != "" && port != 0
}

// BuildAddressRule returns the egress rule for a destination whose host is an IP address.
func (d Destination) BuildAddressRule() (networkingv1.NetworkPolicyEgressRule, bool) {
	address, _ := netip.ParseAddr(d.Host) // The zero address of a DNS name yields no rule.
	return d.BuildResolvedRule([]netip.Addr{address})
}

// BuildResolvedRule returns the egress rule for the destination's port on addresses, in a
// stable order. It skips link-local addresses, where cloud metadata services serve credentials.
func (d Destination) BuildResolvedRule(addresses []netip.Addr) (networkingv1.NetworkPolicyEgressRule, bool) {
	var cidrs []string
	for _, address := range addresses {
		if address = address.Unmap(); address.IsGlobalUnicast() {
			cidrs = append(cidrs, netip.PrefixFrom(address, address.BitLen()).String())
		}
	}
	slices.Sort(cidrs)
	rule := networkingv1.NetworkPolicyEgressRule{Ports: buildTCPPorts(intstr.FromInt32(d.Port))}
	for _, cidr := range slices.Compact(cidrs) {
		rule.To = append(rule.To, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: cidr}})
	}
	return rule, len(rule.To) > 0
}

// GetServiceKey returns the Service that the host would resolve to from a pod in
// namespace. A host with two labels may also be a public DNS name.
func (d Destination) GetServiceKey(namespace string) (types.NamespacedName, bool) {
	labels := strings.Split(d.Host, ".")
	switch {
	case len(labels) == 1:
		labels = append(labels, namespace)
	case len(labels) > 3 && labels[3] == "svc": // One pod of a headless Service.
		labels = labels[1:]
	case len(labels) > 2 && labels[2] != "svc":
		return types.NamespacedName{}, false
	}
	valid := len(validation.IsDNS1123Label(labels[0])) == 0 && len(validation.IsDNS1123Label(labels[1])) == 0
	return types.NamespacedName{Name: labels[0], Namespace: labels[1]}, valid
}

// BuildServiceRule returns the egress rule for the pods of service. A
// NetworkPolicy matches the pod's address and port, not the Service's.
func (d Destination) BuildServiceRule(service *corev1.Service) (networkingv1.NetworkPolicyEgressRule, bool) {
	target := intstr.FromInt32(d.Port)
	for _, port := range service.Spec.Ports {
		if port.Port == d.Port && port.Protocol == corev1.ProtocolTCP && service.Spec.ClusterIP != corev1.ClusterIPNone {
			target = port.TargetPort
		}
	}
	return networkingv1.NetworkPolicyEgressRule{
		To:    []networkingv1.NetworkPolicyPeer{buildPodPeer(service.Namespace, service.Spec.Selector)},
		Ports: buildTCPPorts(target),
	}, len(service.Spec.Selector) > 0
}

// IsClusterLocal reports whether the host can only be the name of a Service.
func (d Destination) IsClusterLocal() bool {
	return !strings.Contains(d.Host, ".") || strings.Contains(d.Host+".", ".svc.")
}
