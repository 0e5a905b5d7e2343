# Runs a task every night, with the template "shop" of templates.yaml. The Job fails if the task does.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: qwen-tasks
---
# Creating a task amounts to creating a Pod in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: qwen-tasks
rules:
- apiGroups: [qwenworkspace.dev]
  resources: [qwentasks]
  verbs: [create, get, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: qwen-tasks
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: qwen-tasks}
subjects:
- {kind: ServiceAccount, name: qwen-tasks}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly-update
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 # A retry would create a second task.
      template:
        spec:
          serviceAccountName: qwen-tasks
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
          - name: run
            image: registry.example.com/qwen-workspaces # The operator's image.
            command: [/kubectl-qwen]
            args:
            - run
            - --template=shop
            - --check=npm test
            - --labels=job=nightly-update
            - --ttl=72h
            - --quiet
            - Update the dependencies that have a new patch release, and fix what breaks.
            resources:
              requests: {cpu: 10m, memory: 64Mi}
              limits: {memory: 128Mi}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
