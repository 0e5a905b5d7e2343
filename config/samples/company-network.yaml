# A repository with a build, behind a proxy and a private certificate authority. First:
#   kubectl create secret generic git --from-literal=token=...
#   kubectl create configmap corporate-ca --from-file=ca.crt
apiVersion: qwenworkspace.dev/v1alpha1
kind: QwenWorkspace
metadata:
  name: storefront
spec:
  git:
    url: https://git.corp.example/web/storefront.git
    secretRef: {name: git}
    pushBranches: ["qwen/*"]
  setup:
    onCreate: npm ci
    onStart: npm run dev &
  network:
    proxy: {url: "http://proxy.corp.example:3128"}
    caBundleRef: {name: corporate-ca}
