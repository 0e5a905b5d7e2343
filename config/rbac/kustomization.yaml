apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- service_account.yaml
- role.yaml
- role_binding.yaml
- leader_election_role.yaml
- leader_election_role_binding.yaml
- qwenworkspace_viewer_role.yaml
- qwenworkspace_editor_role.yaml
- qwenworkspace_session_viewer_role.yaml
- qwenworkspace_developer_role.yaml
- qwenaccessgrant_admin_role.yaml
