apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: qwenworkspace-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [qwenworkspace.dev]
  resources: [qwenworkspaces, qwenworkspaces/status, qwenworkspacetemplates, qwentasks, qwentasks/status]
  verbs: [get, list, watch]
