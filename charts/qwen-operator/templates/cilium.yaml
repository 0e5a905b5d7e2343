{{- /* Cilium's Ingress and Gateway have the identity `ingress`, which no peer of a NetworkPolicy matches. */ -}}
{{- if .Capabilities.APIVersions.Has "cilium.io/v2/CiliumNetworkPolicy" }}
{{- range .Values.watchNamespaces | default (list "") }}
---
apiVersion: cilium.io/v2
kind: {{ ternary "CiliumClusterwideNetworkPolicy" "CiliumNetworkPolicy" (empty .) }}
metadata:
  name: {{ include "qwen-operator.name" $ }}-ingress
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "qwen-operator.labels" $ | nindent 4 }}
spec:
  endpointSelector:
    matchLabels:
      app.kubernetes.io/name: qwen-workspace
  # A workspace with network.isolation None must stay open to other sources.
  enableDefaultDeny: {ingress: false}
  ingress:
    - fromEntities: [ingress]
      toPorts:
        - ports: [{port: "4170", protocol: TCP}]
{{- end }}
{{- end }}
