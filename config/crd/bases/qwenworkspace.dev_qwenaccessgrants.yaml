---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: qwenaccessgrants.qwenworkspace.dev
spec:
  group: qwenworkspace.dev
  names:
    kind: QwenAccessGrant
    listKind: QwenAccessGrantList
    plural: qwenaccessgrants
    shortNames:
    - qag
    singular: qwenaccessgrant
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workspace
      name: Workspace
      type: string
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .spec.sharedWith
      name: Shared-with
      type: string
    - jsonPath: .spec.role
      name: Role
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].reason
      name: Status
      type: string
    - jsonPath: .status.expiresAt
      name: Expires
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          QwenAccessGrant gives a Kubernetes user a role in one workspace for a limited
          time. `kubectl qwen` creates it. The bearer token is `UID.SECRET`.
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
            description: QwenAccessGrantSpec describes a grant. It is immutable.
            properties:
              expiresAt:
                description: 'ExpiresAt is at most 30 days after the grant''s creation.
                  Default: 12 hours after it.'
                format: date-time
                type: string
              groups:
                description: Groups are groups of that user. The user must keep the
                  verb of the role, by name or through one of them.
                items:
                  maxLength: 1024
                  type: string
                maxItems: 2048
                type: array
                x-kubernetes-list-type: atomic
              role:
                description: Role `viewer` requires the verb `view` on the workspace,
                  and `developer` the verb `develop`.
                enum:
                - viewer
                - developer
                type: string
              sharedWith:
                description: SharedWith labels the person to whom the user gives the
                  token.
                maxLength: 64
                pattern: ^\P{C}*$
                type: string
              tokenSHA256:
                description: TokenSHA256 is the SHA-256 of the token's secret, in
                  hexadecimal.
                maxLength: 64
                pattern: ^[0-9a-f]{64}$
                type: string
              user:
                description: User is the name of the user who creates the grant, as
                  `kubectl auth whoami` prints it.
                maxLength: 512
                minLength: 1
                type: string
              workspace:
                description: Workspace is the name of a workspace in the grant's namespace.
                maxLength: 63
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
              workspaceUID:
                description: WorkspaceUID is the UID of that workspace. The grant
                  does not apply to a later workspace of the same name.
                maxLength: 64
                minLength: 1
                type: string
            required:
            - role
            - tokenSHA256
            - user
            - workspace
            - workspaceUID
            type: object
            x-kubernetes-validations:
            - message: 'spec is immutable: create another grant'
              rule: self == oldSelf
          status:
            description: QwenAccessGrantStatus is the operator's decision on a grant.
            properties:
              conditions:
                description: Conditions holds Accepted. A grant gives access only
                  while that is true. A rejected grant is deleted after a minute.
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
              expiresAt:
                description: ExpiresAt is the time at which an accepted grant expires
                  and is deleted.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.workspace
    - jsonPath: .spec.user
    served: true
    storage: true
    subresources:
      status: {}
