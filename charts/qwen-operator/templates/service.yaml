# The operator copies this Service's endpoints to the Service of each workspace that has no ready pod.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "qwen-operator.name" . }}-activator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "qwen-operator.labels" . | nindent 4 }}
    qwenworkspace.dev/activator: source
spec:
  clusterIP: None
  selector: {{- include "qwen-operator.selectorLabels" . | nindent 4 }}
  ports:
    - {name: activator, port: 8082}
