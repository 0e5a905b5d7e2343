# Write access to a workspace, a template or a task is equivalent to creating Pods, which `edit` already allows.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: qwenworkspace-editor
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [qwenworkspace.dev]
  resources: [qwenworkspaces, qwenworkspacetemplates, qwentasks]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
