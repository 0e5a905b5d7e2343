# The proof of identity of a QwenAccessGrant. The operator accepts no grant unless
# the first validation denies a forged one, and recognizes that denial by its message.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: qwenaccessgrants.qwenworkspace.dev
spec:
  failurePolicy: Fail
  # This field is atomic. Without the defaults spelled out, a second server-side apply would conflict.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: [qwenworkspace.dev]
      apiVersions: ["*"]
      resources: [qwenaccessgrants]
      operations: [CREATE, DELETE]
      scope: "*"
  variables:
  - name: isCreation
    expression: request.operation == 'CREATE'
  - name: groups
    expression: object.spec.?groups.orValue([])
  - name: verb
    expression: "object.spec.role == 'viewer' ? 'view' : 'develop'"
  validations:
  - expression: "!variables.isCreation || object.spec.user == request.userInfo.username"
    message: spec.user must be the name of the user who creates the grant
    reason: Forbidden
  # The comparison keeps the cost linear for a user with hundreds of groups.
  - expression: >-
      !variables.isCreation || variables.groups == request.userInfo.?groups.orValue([]) ||
      variables.groups.all(group, group in request.userInfo.?groups.orValue([]))
    message: spec.groups must contain only groups of the user who creates the grant
    reason: Forbidden
  - expression: >-
      !variables.isCreation || authorizer.group('qwenworkspace.dev').resource('qwenworkspaces')
      .namespace(request.namespace).name(object.spec.workspace).check(variables.verb).allowed()
    messageExpression: "'the role ' + object.spec.role + ' requires the verb ' + variables.verb + ' on the qwenworkspace ' + object.spec.workspace"
    reason: Forbidden
  # The 5 minutes allow for the client's clock. The operator shortens such a grant to 30 days.
  - expression: >-
      !variables.isCreation || !has(object.spec.expiresAt) ||
      timestamp(object.spec.expiresAt) <= timestamp(object.metadata.creationTimestamp) + duration('720h5m')
    message: spec.expiresAt must be at most 30 days from now
  # A finalizer would let a viewer block the deletion of the namespace.
  - expression: "!variables.isCreation || size(object.metadata.?finalizers.orValue([])) == 0"
    message: metadata.finalizers must be empty
  # The garbage collector has update, but not deletecollection.
  - expression: >-
      variables.isCreation || oldObject.spec.user == request.userInfo.username ||
      ['deletecollection', 'update'].exists(verb, authorizer.group('qwenworkspace.dev').resource('qwenaccessgrants')
      .namespace(request.namespace).check(verb).allowed())
    message: deleting the grant of another user requires the verb deletecollection on qwenaccessgrants
    reason: Forbidden
