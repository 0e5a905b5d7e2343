# One image contains the operator, the daemon and the credential proxy.
image:
  repository: qwen-workspaces
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For the operator's pods. Set the workspaces' pull secrets in workspaceDefaults.podTemplate.
imagePullSecrets: []

# The image of the clone container. It must contain git, git-lfs and sh.
gitImage: docker.io/alpine/git:v2.49.1

# A workspace with `expose: {}` gets the host NAME-NAMESPACE.DOMAIN.
domain: ""

# Defaults for the fields that a QwenWorkspace omits. The Secrets and ConfigMaps
# named here are read from each workspace's namespace. `expose` applies only to
# workspaces that set spec.expose.
workspaceDefaults: {}
#  model: {name: qwen3-coder-plus, baseURL: "https://...", apiKeySecretRef: {name: model}}
#  agent: {image: "ghcr.io/qwenlm/qwen-code:0.35.1"}
#  expose: {ingressClassName: traefik, tls: External}
#  git: {pushBranches: ["qwen/*"]}
#  network:
#    proxy: {url: "http://proxy.corp.example:3128", noProxy: [.corp.example]}
#    caBundleRef: {name: corporate-ca}
#  sleepAfter: 30m
#  deleteAfter: 720h
#  budget: {tokensPerDay: 5000000}

networkPolicy:
  # The cluster's pod ranges. If empty, a workspace's API port blocks every
  # private address other than a pod's, including that of a cloud load balancer.
  podCIDRs: []
  # NetworkPolicy peers that may scrape a workspace's admin port.
  monitoring:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring

# Manage only these namespaces, with Roles instead of a ClusterRole. Default: all.
watchNamespaces: []

# The time that your ingress controllers take to apply a change of endpoints.
# A planned stop waits this long after moving traffic to the activator.
routeDelay: 5s
# The number of idle pods that are replaced concurrently after an upgrade or a change of defaults.
maxConcurrentUpgrades: 3

crds:
  # The CRD is upgraded with the chart, and kept on uninstall.
  install: true
rbac:
  # Add workspaces to the built-in view, edit and admin roles.
  userRoles: true

podMonitor:
  # Scrape the operator and every daemon. Needs the Prometheus Operator.
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  # Alert rules for the metrics that podMonitor scrapes.
  enabled: false
  labels: {}
grafanaDashboard:
  # A ConfigMap for Grafana's dashboard sidecar. Default namespace: the release's.
  enabled: false
  namespace: ""
  labels: {grafana_dashboard: "1"}

logLevel: info
# One replica reconciles; all serve as the activator.
replicaCount: 2
resources:
  requests: {cpu: 50m, memory: 96Mi}
  limits: {memory: 1Gi}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
extraArgs: []
