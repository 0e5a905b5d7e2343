{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "qwen-operator.name" . }}-dashboard
  namespace: {{ .Values.grafanaDashboard.namespace | default .Release.Namespace | quote }}
  labels: {{- merge (dict) .Values.grafanaDashboard.labels (include "qwen-operator.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  qwen-workspaces.json: | {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
