# A Prometheus rule file. A daemon's `pod` label is the name of its workspace.
groups:
  - name: qwen-operator
    rules:
      - alert: QwenOperatorDown
        expr: absent(qwen_operator_workspaces)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator is scraped.
          description: While the operator is down, sleeping workspaces cannot wake and nobody can log in.
      - alert: QwenOperatorReconcileErrors
        expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{controller=~"qwen.*"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The controller {{ $labels.controller }} keeps failing.
          description: The operator's log has the errors.
      - alert: QwenWorkspacesFailed
        expr: max(qwen_operator_workspaces{phase="Failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workspaces cannot start."
          description: "`kubectl qwen list -A -o wide` shows the causes."
      - alert: QwenSlowWakes
        expr: histogram_quantile(0.9, sum by (le) (rate(qwen_operator_wake_duration_seconds_bucket[1h]))) > 60
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the wakes take more than a minute.
          description: The usual causes are image pulls, volume attachment and a lack of nodes.
      - alert: QwenWakesFailing
        expr: sum(rate(qwen_activator_requests_total{outcome="workspace_unavailable"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Requests are rejected because their workspaces do not become ready.
          description: "`kubectl qwen list -A -o wide` shows the causes."
      - alert: QwenGrantPolicyNotEnforced
        expr: sum(increase(qwen_grant_policy_check_failures_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The admission policy for QwenAccessGrant is not enforced.
          description: The operator accepts no new grant until the policy and its binding are restored.
  - name: qwen-workspaces
    rules:
      - alert: QwenAgentDown
        expr: qwend_agent_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent of {{ $labels.namespace }}/{{ $labels.pod }} is not running.
          description: The workspace's Ready condition has the cause.
      - alert: QwenAgentRestarting
        expr: increase(qwend_agent_starts_total[30m]) > 5
        labels: {severity: warning}
        annotations:
          summary: The agent of {{ $labels.namespace }}/{{ $labels.pod }} keeps restarting.
          description: Check the workspace's OutOfMemory condition and its log.
      - alert: QwenEventLogDegraded
        expr: qwend_log_degraded == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot store its sessions."
          description: Its volume is probably full. Delete files, or raise storage.size.
      - alert: QwenBudgetNearlyExhausted
        expr: qwend_today_tokens / qwend_budget_tokens >= 0.8 < 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has used {{ $value | humanizePercentage }} of today's token budget."
          description: Turns fail once the budget is exhausted.
      - alert: QwenBudgetExhausted
        expr: qwend_today_tokens >= qwend_budget_tokens
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has exhausted today's token budget."
          description: Its turns fail until midnight UTC, or until budget.tokensPerDay is raised.
