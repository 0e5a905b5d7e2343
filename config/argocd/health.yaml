# The health checks that make Argo CD report a failed workspace, task or grant as Degraded:
#   kubectl -n argocd patch configmap argocd-cm --patch-file config/argocd/health.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.qwenworkspace.dev_QwenWorkspace: |
    local status = obj.status
    if status == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator."}
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, setup = conditions.Ready or {}, conditions.SetupComplete or {}

    if conditions.Stalled ~= nil then
      return {status = "Degraded", message = conditions.Stalled.message}
    elseif status.phase == "Failed" then
      return {status = "Degraded", message = ready.message}
    elseif status.phase == "Suspended" then
      return {status = "Suspended", message = ready.message}
    elseif setup.reason == "SetupFailed" then
      return {status = "Degraded", message = setup.message}
    elseif ready.status ~= "True" then
      return {status = "Progressing", message = ready.message}
    elseif setup.status == "False" and status.phase == "Running" then
      return {status = "Progressing", message = setup.message}
    end
    return {status = "Healthy", message = ready.message}
  resource.customizations.health.qwenworkspace.dev_QwenTask: |
    local status = obj.status
    if status == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator."}
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready = conditions.Ready or {}

    if conditions.Stalled ~= nil then
      return {status = "Degraded", message = conditions.Stalled.message}
    elseif ready.status == "True" then
      return {status = "Healthy", message = ready.message}
    elseif status.phase == "WaitingForApproval" then
      return {status = "Suspended", message = ready.message}
    end
    return {status = "Progressing", message = ready.message}
  resource.customizations.health.qwenworkspace.dev_QwenAccessGrant: |
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.type == "Accepted" then
        return {status = condition.status == "True" and "Healthy" or "Degraded", message = condition.message}
      end
    end
    return {status = "Progressing", message = "Waiting for the operator."}
  resource.customizations.health.qwenworkspace.dev_QwenWorkspaceTemplate: |
    return {status = "Healthy", message = "A template has no status."}
