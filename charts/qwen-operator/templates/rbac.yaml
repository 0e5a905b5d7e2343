{{- $name := include "qwen-operator.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "qwen-operator.labels" . | nindent 4 }}
{{- include "qwen-operator.roleWithBinding" (dict "root" . "name" (print $name "-leader-election") "namespace" .Release.Namespace "file" "generated/leader_election_role.yaml") }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "qwen-operator.roleWithBinding" (dict "root" $ "name" $name "namespace" . "file" "generated/role.yaml") }}
{{- end }}
{{- if .Values.rbac.userRoles }}
{{- range $path, $_ := .Files.Glob "generated/qwen*_role.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
