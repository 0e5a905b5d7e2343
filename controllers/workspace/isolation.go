package workspace

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// isolationManager reconciles the workspace's NetworkPolicy.
type isolationManager struct {
	lookups *lookupCache
	dns     *dnsCache
}

func (m *isolationManager) ensureNetworkPolicy(ctx context.Context, s *scope) error {
	if s.desired.Spec.Network.Isolation == v1alpha1.IsolationNone {
		return s.children.DeleteIfOwned[networkingv1.NetworkPolicy](ctx, s.key.Name)
	}
	var rules []networkingv1.NetworkPolicyEgressRule
	for _, destination := range s.desired.ListDestinations() {
		rule, ok, err := m.resolveEgressRule(ctx, s, destination)
		if err != nil {
			return err
		}
		if ok {
			rules = append(rules, rule)
		}
	}
	desired := s.desired.BuildNetworkPolicy(rules)
	_, err := s.children.CreateOrPatch(ctx, desired, func(existing *networkingv1.NetworkPolicy) { existing.Spec = desired.Spec })
	return err
}

// resolveEgressRule returns the rule that allows destination, if destination is an IP address, a Service or the HTTP proxy.
func (m *isolationManager) resolveEgressRule(ctx context.Context, s *scope, destination resources.Destination) (rule networkingv1.NetworkPolicyEgressRule, ok bool, err error) {
	if rule, ok = destination.BuildAddressRule(); ok {
		return rule, true, nil
	}
	if key, mayBeService := destination.GetServiceKey(s.key.Namespace); mayBeService {
		service, err := m.lookups.getObject[corev1.Service](ctx, s, key)
		switch {
		case err != nil:
			return rule, false, err
		case service != nil:
			rule, ok = destination.BuildServiceRule(service)
			return rule, ok, nil
		case destination.IsClusterLocal():
			s.requeueAfter(shortRecheckInterval)
			return rule, false, nil
		}
	}
	if !destination.IsProxy {
		return rule, false, nil
	}
	scheduleRecheck(s)
	if s.workspace.Status.Phase == v1alpha1.PhaseRunning {
		s.requeueAfter(dnsRefreshInterval)
	}
	rule, ok = destination.BuildResolvedRule(m.dns.resolveHost(ctx, destination.Host))
	return rule, ok, nil
}

// deleteUnusedNetworkPolicy deletes the policy of a deleted workspace once its pod has terminated.
func deleteUnusedNetworkPolicy(ctx context.Context, s *scope) error {
	if pod, err := s.children.Get[corev1.Pod](ctx, s.key.Name); pod != nil || err != nil {
		return err
	}
	return s.children.DeleteIfOwned[networkingv1.NetworkPolicy](ctx, s.key.Name)
}
