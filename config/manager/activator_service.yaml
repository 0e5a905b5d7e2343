# The operator copies this Service's endpoints to the Service of each workspace that has no ready pod.
apiVersion: v1
kind: Service
metadata:
  name: qwen-operator-activator
  labels:
    qwenworkspace.dev/activator: source
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: qwen-operator
  ports:
  - {name: activator, port: 8082}
