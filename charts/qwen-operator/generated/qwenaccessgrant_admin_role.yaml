# Revokes the grants of any user: the admission policy requires deletecollection for that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: qwenaccessgrant-admin
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [qwenworkspace.dev]
  resources: [qwenaccessgrants]
  verbs: [get, list, watch, delete, deletecollection]
