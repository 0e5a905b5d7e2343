# Each key has the same meaning as in the Helm chart's values.
domain: ""
networkPolicy:
  podCIDRs: []
  monitoring:
  - namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: monitoring}
workspaceDefaults: {}
