# A private repository in which the agent may push its own branches, on dedicated nodes.
# First:
#   kubectl create secret generic git --from-file=ssh-privatekey=KEY --from-file=known_hosts
apiVersion: qwenworkspace.dev/v1alpha1
kind: QwenWorkspace
metadata:
  name: billing
spec:
  git:
    url: git@git.corp.example.com:finance/billing.git
    secretRef: {name: git}
    pushBranches: ["qwen/*"]
    author: {name: Billing agent, email: billing-agent@example.com}
  agent:
    approvalMode: auto-edit
    env:
    - {name: NPM_CONFIG_FUND, value: "false"}
    resources:
      requests: {cpu: "1", memory: 2Gi}
      limits: {memory: 8Gi}
  network:
    egress:
    - to:
      - ipBlock: {cidr: 10.20.0.0/24}
      ports:
      - port: 22
  sleepAfter: 0
  podTemplate:
    spec:
      nodeSelector: {pool: agents}
      terminationGracePeriodSeconds: 1800
