package resources

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/privateip"
)

// openShiftDNSPort is the port of OpenShift's DNS pods. A policy applies after the Service has translated port 53.
const openShiftDNSPort = 5353

// BuildNetworkPolicy returns the policy that isolates the workspace. destinationRules
// are the egress rules for ListDestinations.
func (w *Workspace) BuildNetworkPolicy(destinationRules []networkingv1.NetworkPolicyEgressRule) *networkingv1.NetworkPolicy {
	// With an owner, the policy would be garbage-collected while a deleted workspace's pod finishes its turn.
	meta := buildChildMeta(w, w.Name)
	meta.OwnerReferences, meta.Annotations = nil, map[string]string{v1alpha1.AnnotationIsolates: w.Name}
	return &networkingv1.NetworkPolicy{
		ObjectMeta: meta,
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelWorkspace: w.Name}},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
			Ingress:     buildIngressRules(w.config, w.Spec.Network.Ingress),
			Egress:      slices.Concat(buildDefaultEgressRules(w.config), destinationRules, setDefaultProtocols(w.Spec.Network.Egress)),
		},
	}
}

func buildIngressRules(config *Config, extraPeers []networkingv1.NetworkPolicyPeer) []networkingv1.NetworkPolicyIngressRule {
	network := config.NetworkPolicy
	podRanges := network.PodCIDRs
	if len(podRanges) == 0 {
		podRanges = privateip.Ranges
	}
	apiPeers := []networkingv1.NetworkPolicyPeer{{
		NamespaceSelector: &metav1.LabelSelector{},
		PodSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: v1alpha1.LabelWorkspace, Operator: metav1.LabelSelectorOpDoesNotExist},
		}},
	}}
	// An ipBlock also matches pods, including other workspaces, so it must exclude podRanges.
	apiPeers = append(apiPeers, buildPeersExcept(podRanges)...)
	if config.OpenShift { // This label also matches a router on the host network.
		apiPeers = append(apiPeers, buildNamespacePeer("policy-group.network.openshift.io/ingress", ""))
	}
	rules := []networkingv1.NetworkPolicyIngressRule{{From: append(apiPeers, extraPeers...), Ports: buildTCPPorts(intstr.FromInt32(v1alpha1.APIPort))}}

	adminPeers := slices.Clone(network.Monitoring)
	if network.OperatorNamespace != "" {
		adminPeers = append(adminPeers, buildPodPeer(network.OperatorNamespace, map[string]string{"app.kubernetes.io/name": "qwen-operator"}))
	}
	if len(adminPeers) > 0 { // A rule without peers would allow every source.
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{From: adminPeers, Ports: buildTCPPorts(intstr.FromInt32(v1alpha1.AdminPort))})
	}
	return rules
}

// buildDefaultEgressRules allows DNS and the public internet.
func buildDefaultEgressRules(config *Config) []networkingv1.NetworkPolicyEgressRule {
	rules := []networkingv1.NetworkPolicyEgressRule{
		// DNS is allowed to any address, because a node-local cache is neither a pod nor public.
		{Ports: buildDNSPorts(53)},
		{To: buildPeersExcept(slices.Concat(privateip.Ranges, config.NetworkPolicy.PodCIDRs))},
	}
	if config.OpenShift {
		rules = append(rules, networkingv1.NetworkPolicyEgressRule{
			To:    []networkingv1.NetworkPolicyPeer{buildNamespacePeer(corev1.LabelMetadataName, "openshift-dns")},
			Ports: buildDNSPorts(openShiftDNSPort),
		})
	}
	return rules
}

// setDefaultProtocols returns a copy of rules with the API server's default protocol on every port.
func setDefaultProtocols(rules []networkingv1.NetworkPolicyEgressRule) []networkingv1.NetworkPolicyEgressRule {
	copies := make([]networkingv1.NetworkPolicyEgressRule, len(rules))
	for index := range rules {
		rules[index].DeepCopyInto(&copies[index])
		for portIndex := range copies[index].Ports {
			port := &copies[index].Ports[portIndex]
			port.Protocol = cmp.Or(port.Protocol, new(corev1.ProtocolTCP))
		}
	}
	return copies
}

// buildPeersExcept returns peers that match every IPv4 and IPv6 address outside ranges.
func buildPeersExcept(ranges []netip.Prefix) []networkingv1.NetworkPolicyPeer {
	v4, v6 := &networkingv1.IPBlock{CIDR: "0.0.0.0/0"}, &networkingv1.IPBlock{CIDR: "::/0"}
	for _, prefix := range ranges {
		block := v6
		if prefix.Addr().Is4() {
			block = v4
		}
		if text := prefix.Masked().String(); !slices.Contains(block.Except, text) {
			block.Except = append(block.Except, text)
		}
	}
	return []networkingv1.NetworkPolicyPeer{{IPBlock: v4}, {IPBlock: v6}}
}

func buildTCPPorts(port intstr.IntOrString) []networkingv1.NetworkPolicyPort {
	return []networkingv1.NetworkPolicyPort{{Protocol: new(corev1.ProtocolTCP), Port: &port}}
}

func buildDNSPorts(number int32) []networkingv1.NetworkPolicyPort {
	port := intstr.FromInt32(number)
	return append(buildTCPPorts(port), networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolUDP), Port: &port})
}

func buildNamespacePeer(label, value string) networkingv1.NetworkPolicyPeer {
	return networkingv1.NetworkPolicyPeer{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{label: value}}}
}

func buildPodPeer(namespace string, labels map[string]string) networkingv1.NetworkPolicyPeer {
	peer := buildNamespacePeer(corev1.LabelMetadataName, namespace)
	peer.PodSelector = &metav1.LabelSelector{MatchLabels: labels}
	return peer
}
