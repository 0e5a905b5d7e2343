# Two templates for a namespace. First:
#   kubectl create secret generic git --from-literal=token=...
---
# Any repository of one team. The credential applies to no other URL.
#   kubectl qwen create shop https://git.corp.example/team/shop.git --template standard
apiVersion: qwenworkspace.dev/v1alpha1
kind: QwenWorkspaceTemplate
metadata:
  name: standard
spec:
  git:
    secretRef: {name: git}
    allowedURLPrefixes: ["https://git.corp.example/team/"]
    pushBranches: ["qwen/*"]
  budget: {tokensPerDay: 5000000}
  sleepAfter: 30m
---
# One repository with its dependencies installed, for unattended tasks.
#   kubectl qwen run --template shop --check 'npm test' "Fix the failing test in cart/"
apiVersion: qwenworkspace.dev/v1alpha1
kind: QwenWorkspaceTemplate
metadata:
  name: shop
spec:
  git:
    url: https://git.corp.example/team/shop.git
    secretRef: {name: git}
  agent:
    # No command waits for an approval. Use auto-edit if a person is there to give one.
    approvalMode: yolo
    resources:
      requests: {cpu: "1", memory: 2Gi}
      limits: {memory: 8Gi}
  setup: {onCreate: npm ci}
  budget: {tokensPerDay: 2000000}
