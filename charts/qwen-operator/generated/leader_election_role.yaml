# What the operator needs in its own namespace: the lease, and the list of its replicas.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: qwen-operator-leader-election
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [qwen-operator.qwenworkspace.dev]
  verbs: [get, update]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, patch]
# A Role grants this for its own namespace only.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
