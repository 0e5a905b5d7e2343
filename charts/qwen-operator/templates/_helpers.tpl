{{- define "qwen-operator.name" -}}
{{- if contains .Chart.Name .Release.Name }}{{ .Release.Name }}{{ else }}{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 53 | trimSuffix "-" }}{{ end }}
{{- end }}

{{- /* Workspaces' NetworkPolicies select the operator by the first label. */ -}}
{{- define "qwen-operator.selectorLabels" -}}
app.kubernetes.io/name: qwen-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "qwen-operator.labels" -}}
{{ include "qwen-operator.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{- define "qwen-operator.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "qwen-operator.config" -}}
{{ merge (dict "daemonImagePullPolicy" .Values.image.pullPolicy) (pick .Values "gitImage" "domain" "networkPolicy" "workspaceDefaults") | toYaml }}
{{- end }}

{{- /* A role with the rules of a generated file, and its binding. An empty .namespace makes both cluster-scoped. */ -}}
{{- define "qwen-operator.roleWithBinding" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $rules := (.root.Files.Get .file | fromYaml).rules }}
{{- range $rules }}
{{- /* The operator reads its own role, whose kind and name depend on the release. */}}
{{- if has "clusterroles" .resources }}
{{- $_ := mergeOverwrite . (dict "resources" (list (print (lower $kind) "s")) "resourceNames" (list $.name)) }}
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "qwen-operator.labels" .root | nindent 4 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "qwen-operator.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "qwen-operator.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
