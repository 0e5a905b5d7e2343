# A company's servers in one pod: Gitea, a model and an HTTP proxy. Pods reach
# Gitea directly as git.company.svc. The names under corp.test resolve only in
# this pod, so they can be reached only through the proxy.
apiVersion: v1
kind: ConfigMap
metadata: {name: servers}
data:
  app.ini: |
    RUN_USER = node
    WORK_PATH = /data
    [server]
    PROTOCOL = https
    HTTP_PORT = 8443
    ROOT_URL = https://git.corp.test:8443/
    LOCAL_ROOT_URL = https://localhost:8443/
    PUBLIC_URL_DETECTION = auto
    CERT_FILE = /credentials/tls.crt
    KEY_FILE = /credentials/tls.key
    START_SSH_SERVER = true
    BUILTIN_SSH_SERVER_USER = git
    SSH_PORT = 2222
    SSH_SERVER_HOST_KEYS = /credentials/host-key
    LFS_START_SERVER = true
    OFFLINE_MODE = true
    [database]
    DB_TYPE = sqlite3
    SQLITE_JOURNAL_MODE = WAL
    SQLITE_TIMEOUT = 60000
    [security]
    INSTALL_LOCK = true
    PASSWORD_HASH_ALGO = pbkdf2_v1
    [repository]
    ENABLE_PUSH_CREATE_USER = true
    DEFAULT_PUSH_CREATE_PRIVATE = true
    [cron.update_checker]
    ENABLED = false
  tinyproxy.conf: |
    Port 3128
    Timeout 600
    LogLevel Connect
---
apiVersion: v1
kind: Pod
metadata:
  name: servers
  labels: {app: servers}
spec:
  hostAliases: [{ip: 127.0.0.1, hostnames: [git.corp.test, model.corp.test]}]
  terminationGracePeriodSeconds: 1
  containers:
    - name: gitea
      image: localhost/company:dev
      # Gitea writes its generated secrets into its configuration file.
      command: [sh, -c, "cp /config/app.ini /data && exec gitea web --config /data/app.ini"]
      env: [{name: HOME, value: /data}]
      resources: {requests: {cpu: 50m}}
      readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 1}
      volumeMounts:
        - {name: config, mountPath: /config}
        - {name: credentials, mountPath: /credentials}
        - {name: data, mountPath: /data}
    - name: proxy
      image: localhost/company:dev
      command: [tinyproxy, -d, -c, /config/tinyproxy.conf]
      volumeMounts: [{name: config, mountPath: /config}]
    - name: model
      image: localhost/tools:dev
      command: [demomodel, -listen, "127.0.0.1:8080"]
  volumes:
    - {name: config, configMap: {name: servers}}
    - {name: credentials, secret: {secretName: credentials}}
    - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: git}
spec:
  selector: {app: servers}
  ports: [{name: https, port: 8443}, {name: ssh, port: 2222}]
---
apiVersion: v1
kind: Service
metadata: {name: proxy}
spec:
  selector: {app: servers}
  ports: [{port: 3128}]
