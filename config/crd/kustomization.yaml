apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/qwenworkspace.dev_qwenaccessgrants.yaml
- bases/qwenworkspace.dev_qwentasks.yaml
- bases/qwenworkspace.dev_qwenworkspaces.yaml
- bases/qwenworkspace.dev_qwenworkspacetemplates.yaml
- policies/qwenaccessgrants_policy.yaml
- policies/qwenaccessgrants_policy_binding.yaml
