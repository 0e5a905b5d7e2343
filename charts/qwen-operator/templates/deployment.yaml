{{- $name := include "qwen-operator.name" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "qwen-operator.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{- include "qwen-operator.selectorLabels" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- merge (include "qwen-operator.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ include "qwen-operator.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # Long enough for the activator to deliver the requests that it holds.
      terminationGracePeriodSeconds: 150
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "qwen-operator.selectorLabels" . | nindent 14 }}
      containers:
        - name: manager
          image: {{ include "qwen-operator.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --config=/etc/qwen-operator/config.yaml
            - --daemon-image={{ include "qwen-operator.image" . }}
            - --activator-service={{ .Release.Namespace }}/{{ $name }}-activator
            - --role={{ ternary "ClusterRole" "Role" (empty .Values.watchNamespaces) }}/{{ $name }}
            - --namespaces={{ join "," .Values.watchNamespaces }}
            - --route-delay={{ .Values.routeDelay }}
            - --max-concurrent-upgrades={{ .Values.maxConcurrentUpgrades }}
            - --leader-elect
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            - --log-format=json
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
            - {name: activator, containerPort: 8082}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Ingress controllers keep sending requests briefly after the pod's endpoint is removed.
            preStop:
              sleep: {seconds: 5}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/qwen-operator, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
