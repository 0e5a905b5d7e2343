apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: qwenaccessgrants.qwenworkspace.dev
spec:
  policyName: qwenaccessgrants.qwenworkspace.dev
  validationActions: [Deny]
