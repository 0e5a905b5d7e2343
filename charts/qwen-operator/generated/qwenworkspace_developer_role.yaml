# Works in workspaces, which amounts to a shell in each, but cannot create or change one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: qwenworkspace-developer
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [qwenworkspace.dev]
  resources: [qwenworkspaces]
  verbs: [get, list, watch, view, develop]
- apiGroups: [qwenworkspace.dev]
  resources: [qwenaccessgrants]
  verbs: [create, list, delete]
