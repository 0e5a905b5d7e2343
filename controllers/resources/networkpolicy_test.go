package resources_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func matchesAddress(peers []networkingv1.NetworkPolicyPeer, address string) bool {
	containsAddress := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(netip.MustParseAddr(address)) }
	return slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.IPBlock != nil && containsAddress(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, containsAddress)
	})
}

func TestPolicyAllowsTheInternetAndNoPrivateRange(t *testing.T) {
	policy := resolveWorkspace(t, "networkPolicy: {podCIDRs: [44.0.0.0/16]}", "").BuildNetworkPolicy(nil).Spec
	if len(policy.Egress) != 2 || len(policy.Egress[0].To) != 0 || policy.Egress[0].Ports[0].Port.IntVal != 53 {
		t.Fatalf("egress = %v, expected DNS to any address and one more rule", policy.Egress)
	}
	for address, expected := range map[string]bool{
		"203.0.113.7": true, "2001:db8::1": true,
		"10.1.2.3": false, "172.31.0.1": false, "192.168.0.1": false, "100.100.100.200": false,
		"169.254.169.254": false, "fd00:ec2::254": false, "fe80::1": false, "44.0.1.2": false,
	} {
		testutil.ExpectEqual(t, "egress to "+address, matchesAddress(policy.Egress[1].To, address), expected)
	}
	if peers := policy.Ingress[0].From; matchesAddress(peers, "44.0.1.2") || !matchesAddress(peers, "10.1.2.3") {
		t.Errorf("API peers = %v, expected to exclude only the pod range", peers)
	}
	testutil.ExpectEqual(t, "ingress rules without admin peers", len(policy.Ingress), 1)
}

func TestIngressPeersAreAddedToTheAPIPortOnly(t *testing.T) {
	rules := resolveWorkspace(t,
		"networkPolicy: {monitoring: [{podSelector: {}}]}, workspaceDefaults: {network: {ingress: [{ipBlock: {cidr: 10.1.0.0/24}}]}}",
		"network: {ingress: [{ipBlock: {cidr: 10.2.0.0/24}}]}").BuildNetworkPolicy(nil).Spec.Ingress
	for address, expected := range map[string]bool{"10.1.0.1": true, "10.2.0.1": true, "10.3.0.1": false} {
		testutil.ExpectEqual(t, "API ingress from "+address, matchesAddress(rules[0].From, address), expected)
		testutil.ExpectEqual(t, "admin ingress from "+address, matchesAddress(rules[1].From, address), false)
	}
}

func TestOpenShiftPolicyAllowsItsDNSAndItsRouter(t *testing.T) {
	config := parseConfig(t, "")
	config.OpenShift = true
	policy := config.Resolve(parseWorkspace(t, "")).BuildNetworkPolicy(nil).Spec
	testutil.ExpectEqual(t, "DNS rule", formatYAML(policy.Egress[2]), `ports:
- port: 5353
  protocol: TCP
- port: 5353
  protocol: UDP
to:
- namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: openshift-dns
`)
	if rule := formatYAML(policy.Ingress[0]); !strings.Contains(rule, `policy-group.network.openshift.io/ingress: ""`) {
		t.Errorf("the API rule does not allow the router:\n%s", rule)
	}
}

func TestDestinationsAreAllowedByAddressOrService(t *testing.T) {
	for address, expected := range map[string]string{
		"http://10.1.2.3:8000/v1":                    "10.1.2.3/32",
		"https://[fd00::1]/v1":                       "fd00::1/128",
		"git@192.168.0.9:a/b.git":                    "192.168.0.9/32",
		"http://169.254.169.254/":                    "",
		"http://[::ffff:169.254.169.254]/":           "",
		"http://vllm/v1":                             "team/vllm",
		"http://VLLM.models:8000":                    "models/vllm",
		"ssh://git@gitea.tools.svc.cluster.local./r": "tools/gitea",
		"http://vllm-0.vllm.models.svc":              "models/vllm",
		"https://api.example.com/v1":                 "",
	} {
		destination, _ := resources.ParseDestination(address)
		actual := ""
		if rule, ok := destination.BuildAddressRule(); ok {
			actual = rule.To[0].IPBlock.CIDR
		} else if service, ok := destination.GetServiceKey("team"); ok {
			actual = service.String()
		}
		testutil.ExpectEqual(t, "peer for "+address, actual, expected)
	}
}

func TestProxyIsAllowedOnItsPortAtItsResolvedAddresses(t *testing.T) {
	destinations := resolveWorkspace(t, `workspaceDefaults: {network: {proxy: {url: "http://proxy.corp.example:3128"}}}`, "").ListDestinations()
	if expected := []resources.Destination{{Host: "proxy.corp.example", Port: 3128, IsProxy: true}}; !slices.Equal(destinations, expected) {
		t.Fatalf("destinations = %v, expected %v", destinations, expected)
	}
	var addresses []netip.Addr
	for _, address := range []string{"10.0.0.2", "169.254.169.254", "::ffff:10.0.0.1", "10.0.0.2"} {
		addresses = append(addresses, netip.MustParseAddr(address))
	}
	rule, _ := destinations[0].BuildResolvedRule(addresses)
	testutil.ExpectEqual(t, "rule", formatYAML(rule), `ports:
- port: 3128
  protocol: TCP
to:
- ipBlock:
    cidr: 10.0.0.1/32
- ipBlock:
    cidr: 10.0.0.2/32
`)
	if _, ok := destinations[0].BuildResolvedRule(nil); ok {
		t.Error("a proxy without addresses has a rule, which would allow every address")
	}
}

func FuzzDestination(f *testing.F) {
	for _, seed := range []string{"https://a.b.svc:1/x", "git@h:p", "http://[fe80::1%25eth0]", "ssh://1.2.3.4:99999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		destination, ok := resources.ParseDestination(address)
		if !ok {
			return
		}
		if destination.Port < 1 || destination.Port > 65535 {
			t.Errorf("%q has port %d", address, destination.Port)
		}
		destination.GetServiceKey("team")
		if rule, ok := destination.BuildAddressRule(); ok {
			if prefix := netip.MustParsePrefix(rule.To[0].IPBlock.CIDR); !prefix.IsSingleIP() || prefix.Addr().IsLinkLocalUnicast() {
				t.Errorf("%q allows %s", address, prefix)
			}
		}
	})
}
