---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: qwenworkspaces.qwenworkspace.dev
spec:
  group: qwenworkspace.dev
  names:
    kind: QwenWorkspace
    listKind: QwenWorkspaceList
    plural: qwenworkspaces
    shortNames:
    - qws
    singular: qwenworkspace
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .status.conditions[?(@.type=="UpToDate")].status
      name: Up-to-date
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: QwenWorkspace is a coding agent in a dedicated pod, with a volume
          and a URL.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              QwenWorkspaceSpec describes a workspace. An omitted field takes its value from
              the template, then from the chart's `workspaceDefaults`, then from the default stated here.
            properties:
              agent:
                description: Agent configures the coding agent and its container.
                properties:
                  allowClientMCP:
                    description: 'AllowClientMCP lets clients specify MCP servers
                      for the agent to run. Default: false.'
                    type: boolean
                  approvalMode:
                    description: ApprovalMode is the mode that sessions start in.
                      The mode `default` requests permission for edits and commands.
                    enum:
                    - plan
                    - default
                    - auto-edit
                    - auto
                    - yolo
                    type: string
                  command:
                    description: 'Command starts any ACP agent on stdio. Default:
                      Qwen Code.'
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  env:
                    description: Env adds variables to the agent's environment. The
                      agent can read any Secret referenced here.
                    items:
                      description: EnvVar represents an environment variable present
                        in a Container.
                      properties:
                        name:
                          description: |-
                            Name of the environment variable.
                            May consist of any printable ASCII characters except '='.
                          type: string
                        value:
                          description: |-
                            Variable references $(VAR_NAME) are expanded
                            using the previously defined environment variables in the container and
                            any service environment variables. If a variable cannot be resolved,
                            the reference in the input string will be unchanged. Double $$ are reduced
                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                            Escaped references will never be expanded, regardless of whether the variable
                            exists or not.
                            Defaults to "".
                          type: string
                        valueFrom:
                          description: Source for the environment variable's value.
                            Cannot be used if value is not empty.
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap.
                              properties:
                                key:
                                  description: |-
                                    The key to select from the ConfigMap's Data field.
                                    Keys in the BinaryData field are not currently propagated to container env vars.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the ConfigMap or its
                                    key must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                            fieldRef:
                              description: |-
                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                              properties:
                                apiVersion:
                                  description: Version of the schema the FieldPath
                                    is written in terms of, defaults to "v1".
                                  type: string
                                fieldPath:
                                  description: Path of the field to select in the
                                    specified API version.
                                  type: string
                              required:
                              - fieldPath
                              type: object
                              x-kubernetes-map-type: atomic
                            fileKeyRef:
                              description: |-
                                FileKeyRef selects a key of the env file.
                                Requires the EnvFiles feature gate to be enabled.
                              properties:
                                key:
                                  description: |-
                                    The key within the env file. An invalid key will prevent the pod from starting.
                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                  type: string
                                optional:
                                  default: false
                                  description: |-
                                    Specify whether the file or its key must be defined. If the file or key
                                    does not exist, then the env var is not published.
                                    If optional is set to true and the specified key does not exist,
                                    the environment variable will not be set in the Pod's containers.

                                    If optional is set to false and the specified key does not exist,
                                    an error will be returned during Pod creation.
                                  type: boolean
                                path:
                                  description: |-
                                    The path within the volume from which to select the file.
                                    Must be relative and may not contain the '..' path or start with '..'.
                                  type: string
                                volumeName:
                                  description: The name of the volume mount containing
                                    the env file.
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                              x-kubernetes-map-type: atomic
                            resourceFieldRef:
                              description: |-
                                Selects a resource of the container: only resources limits and requests
                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                              properties:
                                containerName:
                                  description: 'Container name: required for volumes,
                                    optional for env vars'
                                  type: string
                                divisor:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: Specifies the output format of the
                                    exposed resources, defaults to "1"
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                resource:
                                  description: 'Required: resource to select'
                                  type: string
                              required:
                              - resource
                              type: object
                              x-kubernetes-map-type: atomic
                            secretKeyRef:
                              description: Selects a key of a secret in the pod's
                                namespace
                              properties:
                                key:
                                  description: The key of the secret to select from.  Must
                                    be a valid secret key.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the Secret or its key
                                    must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                          type: object
                      required:
                      - name
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: 'QWEN_SERVER_TOKEN and names that start with QWEND_
                        belong to the daemon: use spec.auth or spec.model'
                      rule: self.all(e, !e.name.startsWith('QWEND_') && e.name !=
                        'QWEN_SERVER_TOKEN')
                  envFrom:
                    description: EnvFrom adds whole Secrets and ConfigMaps to the
                      agent's environment.
                    items:
                      description: EnvFromSource represents the source of a set of
                        ConfigMaps or Secrets
                      properties:
                        configMapRef:
                          description: The ConfigMap to select from
                          properties:
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            optional:
                              description: Specify whether the ConfigMap must be defined
                              type: boolean
                          type: object
                          x-kubernetes-map-type: atomic
                        prefix:
                          description: |-
                            Optional text to prepend to the name of each environment variable.
                            May consist of any printable ASCII characters except '='.
                          type: string
                        secretRef:
                          description: The Secret to select from
                          properties:
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            optional:
                              description: Specify whether the Secret must be defined
                              type: boolean
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  image:
                    description: |-
                      Image contains the agent and its tools. An init container provides the daemon.
                      Default: the Qwen Code image that the operator was released with.
                    pattern: ^\S+$
                    type: string
                  resources:
                    description: 'Resources replaces the default as a whole. Default:
                      requests of 100m CPU and 768Mi, and a memory limit of 4Gi.'
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                  settings:
                    description: Settings are added to Qwen Code's system settings.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  trustRepository:
                    description: 'TrustRepository lets the repository''s own settings,
                      hooks and `.env` take effect. Default: false.'
                    type: boolean
                type: object
              auth:
                description: Auth selects the Secret that holds the workspace token.
                properties:
                  tokenSecretRef:
                    description: |-
                      TokenSecretRef holds a token of at least 32 characters.
                      Default: a generated Secret NAME-token.
                    properties:
                      key:
                        description: Key defaults to `apiKey` for a model and to `token`
                          for a token.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: Name is the Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                type: object
              budget:
                description: Budget limits the tokens that the workspace may use.
                properties:
                  tokensPerDay:
                    description: |-
                      TokensPerDay limits the input and output tokens of a UTC day together. Once it is reached,
                      turns fail until the next day. A change needs no new pod. 0 means no limit, which is the default.
                    format: int64
                    minimum: 0
                    type: integer
                type: object
              deleteAfter:
                description: |-
                  DeleteAfter is the time without activity after which the workspace is deleted, following
                  `storage.whenDeleted`. An Event announces the deletion. 0 means never, which is the default.
                maxLength: 32
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be 0 or a duration in s, m or h, such as 90s or 1h30m
                  rule: 'type(self) == int ? self == 0 : self.matches(''^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$'')
                    && duration(self) >= duration(''0s'')'
              expose:
                description: |-
                  Expose publishes the workspace outside the cluster; if omitted, the workspace
                  has only a Service. `expose: {}` uses a host under the chart's domain.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations are added to the Ingress or HTTPRoute,
                      and override the operator's.
                    type: object
                  gateway:
                    description: Gateway selects an HTTPRoute instead of an Ingress.
                    properties:
                      name:
                        description: Name is the Gateway's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      namespace:
                        description: Namespace defaults to the workspace's.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      sectionName:
                        description: |-
                          SectionName selects one listener. Default: with `tls: External`, the
                          Gateway's HTTPS port if it has one; otherwise every listener.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  host:
                    description: Host defaults to NAME-NAMESPACE under the chart's
                      domain.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a lowercase DNS name with no scheme, port or
                        wildcard
                      rule: '!format.dns1123Subdomain().validate(self).hasValue()
                        && !isIP(self)'
                  idleTimeout:
                    description: |-
                      IdleTimeout is the shortest idle timeout of the proxies in front of the workspace.
                      The heartbeat, the keep-alive and the minimum session grace are derived from it. Default: 60s.
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be between 3s and 24h
                      rule: type(self) == string && duration(self) >= duration('3s')
                        && duration(self) <= duration('24h')
                    - message: must be 0 or a duration in s, m or h, such as 90s or
                        1h30m
                      rule: 'type(self) == int ? self == 0 : self.matches(''^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$'')
                        && duration(self) >= duration(''0s'')'
                  ingressClassName:
                    description: IngressClassName defaults to the cluster's default
                      class.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  tls:
                    description: TLS is required for a host without tlsSecretName.
                    enum:
                    - External
                    - None
                    type: string
                  tlsSecretName:
                    description: TLSSecretName names the Secret with the Ingress's
                      certificate.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: 'a host needs tlsSecretName, or tls: External (a proxy
                    holds the certificate), or tls: None (clear text)'
                  rule: '!has(self.host) || has(self.tlsSecretName) || has(self.tls)'
                - message: specify tlsSecretName or tls, not both
                  rule: '!(has(self.tlsSecretName) && has(self.tls))'
                - message: specify gateway or ingressClassName, not both
                  rule: '!(has(self.gateway) && has(self.ingressClassName))'
                - message: 'a Gateway holds its own certificates: use tls: External'
                  rule: '!(has(self.gateway) && has(self.tlsSecretName))'
              git:
                description: Git is the repository that is cloned on the first start.
                properties:
                  allowPush:
                    description: AllowPush lets the agent update any ref, and overrides
                      PushBranches.
                    type: boolean
                  allowedURLPrefixes:
                    description: |-
                      AllowedURLPrefixes, in a template, lists the repositories and groups, such as
                      `https://git.example/team/`, for which workspaces inherit SecretRef.
                    items:
                      maxLength: 2048
                      pattern: ^((https?://|ssh://([-\w.]+@)?)[\w[][-\w.:\]]*(/[^?#*\s]*)?|\w[-\w.]*@\w[-\w.]*:[^?#*\s]*)$
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  author:
                    description: |-
                      Author is the author and committer of the agent's commits. Default: the
                      identity in the agent's git configuration, else `Qwen Workspace <qwen-workspace@localhost.invalid>`.
                    properties:
                      email:
                        description: Email is the author's email address.
                        minLength: 1
                        type: string
                      name:
                        description: Name is the author's name.
                        minLength: 1
                        type: string
                    required:
                    - email
                    - name
                    type: object
                  lfs:
                    description: 'LFS downloads the Git LFS objects of the cloned
                      commit. Default: true.'
                    type: boolean
                  pushBranches:
                    description: |-
                      PushBranches lists the patterns, such as `qwen/*`, of the branches that the agent
                      may create and update. `*` matches any characters, `/` included. Deletions
                      and tags are rejected. Default: none.
                    items:
                      maxLength: 256
                      pattern: ^[^-/\s~^:\\][^\s~^:\\]*$
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  ref:
                    description: 'Ref is a branch, a tag or a commit. Default: the
                      remote''s default branch.'
                    maxLength: 256
                    pattern: ^[^-\s]\S*$
                    type: string
                  secretRef:
                    description: |-
                      SecretRef holds `username` and `password` or `token` for HTTPS;
                      `ssh-privatekey` or `identity`, and `known_hosts`, for SSH; and optionally `ca.crt`.
                      The agent's container never receives these credentials.
                    properties:
                      name:
                        description: Name is the Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  submodules:
                    description: 'Submodules clones the submodules recursively. Default:
                      true.'
                    type: boolean
                  url:
                    description: |-
                      URL is an `https://`, `http://`, `ssh://`, `git://` or `user@host:path`
                      address. A workspace does not start on a checkout of another repository.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be an https://, http://, ssh://, git:// or user@host:path
                        address
                      rule: self.matches('^((https?|ssh|git)://[^-/[:space:]][^[:space:]]*|[A-Za-z0-9_][-A-Za-z0-9_.]*@[A-Za-z0-9][-A-Za-z0-9_.]*:[^[:space:]]+)$')
                    - message: 'must contain no password: use secretRef'
                      rule: '!self.matches(''^[a-z]+://[^/]*:[^/]*@'')'
                type: object
              model:
                description: |-
                  Model is the model API that the agent uses. It replaces the default model
                  as a whole; `model: {}` declines the default model.
                properties:
                  apiKeySecretRef:
                    description: APIKeySecretRef selects the API key, which only the
                      `credential-proxy` container receives.
                    properties:
                      key:
                        description: Key defaults to `apiKey` for a model and to `token`
                          for a token.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: Name is the Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  baseURL:
                    description: BaseURL is the API's base URL. It usually ends in
                      `/v1` for OpenAI, and has no path for the other protocols.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http or https URL with no credentials in
                        it
                      rule: self.matches('^https?://[^/@?#[:space:]]+(/[^[:space:]]*)?$')
                        && isURL(self)
                  contextWindow:
                    description: |-
                      ContextWindow is the model's context size in tokens. The agent compresses
                      a conversation before it reaches this size. Default: the agent's value for Name.
                    format: int32
                    minimum: 1024
                    type: integer
                  name:
                    description: Name is the model ID, such as `qwen3-coder-plus`.
                    maxLength: 256
                    minLength: 1
                    type: string
                  protocol:
                    description: Protocol defaults to OpenAI.
                    enum:
                    - OpenAI
                    - Anthropic
                    - Gemini
                    type: string
                type: object
                x-kubernetes-validations:
                - message: name and baseURL are both required, unless the model is
                    empty to decline the default model
                  rule: (has(self.name) && has(self.baseURL)) || !(has(self.name)
                    || has(self.baseURL) || has(self.apiKeySecretRef) || has(self.protocol)
                    || has(self.contextWindow))
              network:
                description: Network configures the NetworkPolicy, the HTTP proxy
                  and the trusted certificate authorities.
                properties:
                  caBundleRef:
                    description: |-
                      CABundleRef selects PEM certificates that are trusted in addition to each
                      image's certificate authorities. A change of the certificates replaces the pod.
                    properties:
                      key:
                        description: Key defaults to `ca.crt`.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: Name is the ConfigMap's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  egress:
                    description: Egress lists NetworkPolicy rules that are added to
                      the default rules.
                    items:
                      description: |-
                        NetworkPolicyEgressRule describes a particular set of traffic that is allowed out of pods
                        matched by a NetworkPolicySpec's podSelector. The traffic must match both ports and to.
                        This type is beta-level in 1.8
                      properties:
                        ports:
                          description: |-
                            ports is a list of destination ports for outgoing traffic.
                            Each item in this list is combined using a logical OR. If this field is
                            empty or missing, this rule matches all ports (traffic not restricted by port).
                            If this field is present and contains at least one item, then this rule allows
                            traffic only if the traffic matches at least one port in the list.
                          items:
                            description: NetworkPolicyPort describes a port to allow
                              traffic on
                            properties:
                              endPort:
                                description: |-
                                  endPort indicates that the range of ports from port to endPort if set, inclusive,
                                  should be allowed by the policy. This field cannot be defined if the port field
                                  is not defined or if the port field is defined as a named (string) port.
                                  The endPort must be equal or greater than port.
                                format: int32
                                type: integer
                              port:
                                anyOf:
                                - type: integer
                                - type: string
                                description: |-
                                  port represents the port on the given protocol. This can either be a numerical or named
                                  port on a pod. If this field is not provided, this matches all port names and
                                  numbers.
                                  If present, only traffic on the specified protocol AND port will be matched.
                                x-kubernetes-int-or-string: true
                              protocol:
                                description: |-
                                  protocol represents the protocol (TCP, UDP, or SCTP) which traffic must match.
                                  If not specified, this field defaults to TCP.
                                type: string
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        to:
                          description: |-
                            to is a list of destinations for outgoing traffic of pods selected for this rule.
                            Items in this list are combined using a logical OR operation. If this field is
                            empty or missing, this rule matches all destinations (traffic not restricted by
                            destination). If this field is present and contains at least one item, this rule
                            allows traffic only if the traffic matches at least one item in the to list.
                          items:
                            description: |-
                              NetworkPolicyPeer describes a peer to allow traffic to/from. Only certain combinations of
                              fields are allowed
                            properties:
                              ipBlock:
                                description: |-
                                  ipBlock defines policy on a particular IPBlock. If this field is set then
                                  neither of the other fields can be.
                                properties:
                                  cidr:
                                    description: |-
                                      cidr is a string representing the IPBlock
                                      Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                                    type: string
                                  except:
                                    description: |-
                                      except is a slice of CIDRs that should not be included within an IPBlock
                                      Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                                      Except values will be rejected if they are outside the cidr range
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - cidr
                                type: object
                              namespaceSelector:
                                description: |-
                                  namespaceSelector selects namespaces using cluster-scoped labels. This field follows
                                  standard label selector semantics; if present but empty, it selects all namespaces.

                                  If podSelector is also set, then the NetworkPolicyPeer as a whole selects
                                  the pods matching podSelector in the namespaces selected by namespaceSelector.
                                  Otherwise it selects all pods in the namespaces selected by namespaceSelector.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            operator represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: |-
                                            values is an array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. This array is replaced during a strategic
                                            merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                                    type: object
                                type: object
                                x-kubernetes-map-type: atomic
                              podSelector:
                                description: |-
                                  podSelector is a label selector which selects pods. This field follows standard label
                                  selector semantics; if present but empty, it selects all pods.

                                  If namespaceSelector is also set, then the NetworkPolicyPeer as a whole selects
                                  the pods matching podSelector in the Namespaces selected by NamespaceSelector.
                                  Otherwise it selects the pods matching podSelector in the policy's own namespace.
                                properties:
                                  matchExpressions:
                                    description: matchExpressions is a list of label
                                      selector requirements. The requirements are
                                      ANDed.
                                    items:
                                      description: |-
                                        A label selector requirement is a selector that contains values, a key, and an operator that
                                        relates the key and values.
                                      properties:
                                        key:
                                          description: key is the label key that the
                                            selector applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            operator represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists and DoesNotExist.
                                          type: string
                                        values:
                                          description: |-
                                            values is an array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. This array is replaced during a strategic
                                            merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                                    type: object
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  ingress:
                    description: Ingress lists NetworkPolicy peers that may reach
                      the daemon's API, in addition to the default peers.
                    items:
                      description: |-
                        NetworkPolicyPeer describes a peer to allow traffic to/from. Only certain combinations of
                        fields are allowed
                      properties:
                        ipBlock:
                          description: |-
                            ipBlock defines policy on a particular IPBlock. If this field is set then
                            neither of the other fields can be.
                          properties:
                            cidr:
                              description: |-
                                cidr is a string representing the IPBlock
                                Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                              type: string
                            except:
                              description: |-
                                except is a slice of CIDRs that should not be included within an IPBlock
                                Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                                Except values will be rejected if they are outside the cidr range
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: |-
                            namespaceSelector selects namespaces using cluster-scoped labels. This field follows
                            standard label selector semantics; if present but empty, it selects all namespaces.

                            If podSelector is also set, then the NetworkPolicyPeer as a whole selects
                            the pods matching podSelector in the namespaces selected by namespaceSelector.
                            Otherwise it selects all pods in the namespaces selected by namespaceSelector.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        podSelector:
                          description: |-
                            podSelector is a label selector which selects pods. This field follows standard label
                            selector semantics; if present but empty, it selects all pods.

                            If namespaceSelector is also set, then the NetworkPolicyPeer as a whole selects
                            the pods matching podSelector in the Namespaces selected by NamespaceSelector.
                            Otherwise it selects the pods matching podSelector in the policy's own namespace.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  isolation:
                    description: Isolation defaults to Default.
                    enum:
                    - Default
                    - None
                    type: string
                  proxy:
                    description: |-
                      Proxy is the HTTP proxy for the clone, the model, MCP servers and the agent's
                      commands. It replaces the default proxy as a whole; `proxy: {}` declines the default proxy.
                    properties:
                      noProxy:
                        description: |-
                          NoProxy lists the hosts, domain suffixes and CIDR ranges that are reached
                          directly. Loopback, `.svc` and `.cluster.local` are always included.
                        items:
                          maxLength: 260
                          pattern: ^[^\s,]+$
                          type: string
                        maxItems: 256
                        type: array
                        x-kubernetes-list-type: atomic
                      url:
                        description: URL is the proxy's address, such as `http://proxy.corp.example:3128`.
                          The NetworkPolicy allows egress to it.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: must be an http or https URL with no credentials
                            and no path
                          rule: self.matches('^https?://[^/@?#[:space:]]+/?$') &&
                            isURL(self)
                    type: object
                    x-kubernetes-validations:
                    - message: noProxy needs url
                      rule: '!has(self.noProxy) || has(self.url)'
                type: object
              podTemplate:
                description: PodTemplate is merged into the generated pod.
                properties:
                  metadata:
                    description: PodMetadata is added to the pod's metadata.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations are added to the pod's annotations.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels are added to the pod's labels.
                        type: object
                    type: object
                  spec:
                    description: |-
                      Spec is a strategic merge patch of a PodSpec: runtimeClassName,
                      nodeSelector, tolerations, sidecars, volumes. The agent's container is `workspace`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              sessions:
                description: Sessions sets the daemon's limits, timeouts and permission
                  policy.
                properties:
                  grace:
                    description: 'Grace is how long an editor''s turn continues with
                      no client attached. 0 means no limit. Default: 30m.'
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be 0 or a duration in s, m or h, such as 90s or
                        1h30m
                      rule: 'type(self) == int ? self == 0 : self.matches(''^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$'')
                        && duration(self) >= duration(''0s'')'
                  max:
                    description: 'Max is the maximum number of active sessions. Default:
                      32.'
                    format: int32
                    minimum: 1
                    type: integer
                  permissionPolicy:
                    description: |-
                      PermissionPolicy selects the clients whose votes decide a permission request. Default: first-responder.
                      Under local-only no client can vote, not even through a port-forward, so each request is cancelled immediately.
                    enum:
                    - first-responder
                    - designated
                    - consensus
                    - local-only
                    type: string
                  permissionTimeout:
                    description: 'PermissionTimeout is how long a permission request
                      waits for a vote. 0 means no limit. Default: 30m.'
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be 0 or a duration in s, m or h, such as 90s or
                        1h30m
                      rule: 'type(self) == int ? self == 0 : self.matches(''^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$'')
                        && duration(self) >= duration(''0s'')'
                  turnIdleTimeout:
                    description: |-
                      TurnIdleTimeout fails a turn that has had no output, no running tool and no
                      pending request for this long. 0 means no limit. Default: 30m.
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be 0 or a duration in s, m or h, such as 90s or
                        1h30m
                      rule: 'type(self) == int ? self == 0 : self.matches(''^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$'')
                        && duration(self) >= duration(''0s'')'
                type: object
              setup:
                description: Setup holds the commands that prepare the checkout for
                  the agent.
                properties:
                  onCreate:
                    description: OnCreate runs once per volume, and again after it
                      is changed or has failed.
                    maxLength: 32768
                    type: string
                  onStart:
                    description: |-
                      OnStart runs on each start of the container, after OnCreate. A process
                      that it starts in the background with `&` keeps running.
                    maxLength: 32768
                    type: string
                  timeout:
                    description: 'Timeout limits each of the two commands. 0 disables
                      the timeout. Default: 30m.'
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be 0 or a duration in s, m or h, such as 90s or
                        1h30m
                      rule: 'type(self) == int ? self == 0 : self.matches(''^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$'')
                        && duration(self) >= duration(''0s'')'
                type: object
              sleepAfter:
                description: |-
                  SleepAfter is the idle time after which the pod is stopped until the next
                  request. 0 disables sleep. Default: 1h, or 0 behind a load balancer that
                  cannot reach the activator.
                maxLength: 32
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be 0 or a duration in s, m or h, such as 90s or 1h30m
                  rule: 'type(self) == int ? self == 0 : self.matches(''^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$'')
                    && duration(self) >= duration(''0s'')'
              storage:
                description: Storage is the volume that holds the checkout, the agent's
                  home directory and the sessions.
                properties:
                  existingClaim:
                    description: ExistingClaim is a PersistentVolumeClaim that no
                      other workspace uses.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    description: 'Size can grow where the storage class allows, and
                      never shrinks. Default: 10Gi.'
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: 'must be more than 1M: specify a unit, as in 10Gi'
                      rule: quantity(string(self)).isGreaterThan(quantity('1M'))
                    - message: a volume cannot shrink
                      rule: '!quantity(string(self)).isLessThan(quantity(string(oldSelf)))'
                  storageClassName:
                    description: 'StorageClassName applies when the claim is created.
                      Default: the cluster''s default class.'
                    type: string
                  whenDeleted:
                    description: WhenDeleted defaults to Retain.
                    enum:
                    - Retain
                    - Delete
                    type: string
                type: object
                x-kubernetes-validations:
                - message: 'an existingClaim is never resized or deleted: omit size,
                    storageClassName and whenDeleted'
                  rule: '!has(self.existingClaim) || !(has(self.size) || has(self.storageClassName)
                    || (has(self.whenDeleted) && self.whenDeleted == ''Delete''))'
              suspended:
                description: Suspended stops the pod once no turn is running. Requests
                  do not wake a suspended workspace.
                type: boolean
              templateRef:
                description: TemplateRef selects the template.
                properties:
                  name:
                    description: Name is the template's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                type: object
            type: object
            x-kubernetes-validations:
            - message: git.allowPush needs secretRef
              rule: has(self.templateRef) || !self.?git.allowPush.orValue(false) ||
                has(self.git.secretRef)
            - message: git.pushBranches needs secretRef
              rule: has(self.templateRef) || size(self.?git.pushBranches.orValue([]))
                == 0 || has(self.git.secretRef)
            - message: git.ref needs url
              rule: has(self.templateRef) || !self.?git.ref.hasValue() || has(self.git.url)
            - message: git.secretRef needs url
              rule: has(self.templateRef) || !self.?git.secretRef.hasValue() || has(self.git.url)
            - message: git.allowedURLPrefixes is valid only in a template
              rule: '!self.?git.allowedURLPrefixes.hasValue()'
          status:
            default:
              observedGeneration: -1
            description: QwenWorkspaceStatus is the state that the operator last observed.
            properties:
              checkoutURL:
                description: CheckoutURL is the repository of the checkout on the
                  claim ClonedTo, without credentials.
                type: string
              claimName:
                description: ClaimName is the PersistentVolumeClaim that this workspace
                  holds.
                type: string
              clonedTo:
                description: ClonedTo is the UID of the claim that holds the checkout.
                  Pods on that claim skip the clone.
                type: string
              conditions:
                description: |-
                  Conditions are Ready and UpToDate, SetupComplete if the workspace has setup commands, and while
                  they are true: Reconciling, Stalled, KeptAwake, DeletionScheduled, VolumeReused, VolumeFull, OutOfMemory and GitLFSMissing.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deletionTime:
                description: DeletionTime is when `spec.deleteAfter` deletes the workspace,
                  once that has been announced.
                format: date-time
                type: string
              grantsSupported:
                description: GrantsSupported is true if QwenAccessGrants work. It
                  is false while the pod is that of a release without them.
                type: boolean
              host:
                description: Host is the public host that this workspace holds. It
                  is empty if the workspace is not exposed.
                type: string
              lastActiveTime:
                description: |-
                  LastActiveTime is the time of the last known activity. It is recorded when the
                  workspace starts running, wakes, stops or uses tokens, and otherwise about hourly while it is in use.
                format: date-time
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              observedWake:
                description: ObservedWake is the last value of the annotation `qwenworkspace.dev/wake`
                  that the operator processed.
                type: string
              phase:
                description: Phase summarizes the conditions.
                type: string
              template:
                description: Template holds the values of the workspace's template
                  that clients need.
                properties:
                  gitRef:
                    description: GitRef is the inherited git.ref.
                    type: string
                  sleepAfter:
                    description: SleepAfter is the inherited sleepAfter.
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be 0 or a duration in s, m or h, such as 90s or
                        1h30m
                      rule: 'type(self) == int ? self == 0 : self.matches(''^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$'')
                        && duration(self) >= duration(''0s'')'
                type: object
              tokenSecretKey:
                description: TokenSecretKey is the token's key in that Secret.
                type: string
              tokenSecretName:
                description: TokenSecretName is the Secret that holds the token.
                type: string
              url:
                description: URL is the public URL of an exposed workspace, otherwise
                  the URL of its Service.
                type: string
              usage:
                description: Usage counts the model's tokens. It is absent until the
                  first model request.
                properties:
                  cachedTokens:
                    description: CachedTokens counts the input that was read from
                      the provider's cache.
                    format: int64
                    type: integer
                  date:
                    description: Date is the UTC day on which the operator last saw
                      the counts change. On a later day, nothing has been used yet.
                    type: string
                  inputTokens:
                    description: InputTokens includes the cached tokens.
                    format: int64
                    type: integer
                  outputTokens:
                    description: OutputTokens includes reasoning.
                    format: int64
                    type: integer
                  today:
                    description: Today counts the input and output tokens of the UTC
                      day in `date`.
                    format: int64
                    type: integer
                required:
                - cachedTokens
                - date
                - inputTokens
                - outputTokens
                - today
                type: object
              volumeRevision:
                description: VolumeRevision identifies the claim and the pod revision
                  that were last ready together. Such a pod starts faster.
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - message: 'the name also names a Service: use at most 63 lowercase letters,
            digits and hyphens, starting with a letter'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
