# Watches sessions. Not part of `view`, because a session shows source code and command output.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: qwenworkspace-session-viewer
rules:
- apiGroups: [qwenworkspace.dev]
  resources: [qwenworkspaces]
  verbs: [get, list, watch, view]
- apiGroups: [qwenworkspace.dev]
  resources: [qwenaccessgrants]
  verbs: [create, list, delete]
