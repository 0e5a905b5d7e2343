apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- minimal.yaml
- ingress.yaml
- gateway.yaml
- private-repository.yaml
- company-network.yaml
- opencode.yaml
