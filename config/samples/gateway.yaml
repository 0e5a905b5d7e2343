# A model in the cluster, behind a Gateway that holds the certificate. The
# NetworkPolicy allows the model's Service automatically.
apiVersion: qwenworkspace.dev/v1alpha1
kind: QwenWorkspace
metadata:
  name: lab
spec:
  model:
    name: Qwen/Qwen3-Coder-30B-A3B-Instruct
    baseURL: http://vllm.models.svc:8000/v1
  expose:
    host: lab.example.com
    gateway: {name: public, namespace: gateways}
    tls: External
