rule_files: [alerts.yaml]
tests:
  - name: Healthy series fire nothing.
    interval: 1m
    input_series:
      - {series: 'qwen_operator_workspaces{phase="Failed"}', values: 0+0x60}
      - {series: 'qwen_operator_wake_duration_seconds_bucket{le="10"}', values: 0+1x60}
      - {series: 'qwen_operator_wake_duration_seconds_bucket{le="+Inf"}', values: 0+1x60}
      - {series: 'qwen_activator_requests_total{outcome="proxied"}', values: 0+1x60}
      - {series: 'qwen_grant_policy_check_failures_total', values: 3+0x60}
      - {series: 'qwend_agent_up{pod="shop"}', values: 1+0x60}
      - {series: 'qwend_agent_starts_total{pod="shop"}', values: 9+0x60}
      - {series: 'qwend_today_tokens{pod="shop"}', values: 79+0x60}
      - {series: 'qwend_budget_tokens{pod="shop"}', values: 100+0x60}
      - {series: 'qwend_today_tokens{pod="unlimited"}', values: 1000+0x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}
  - name: Each failure fires one alert.
    interval: 1m
    input_series:
      - {series: 'controller_runtime_reconcile_errors_total{controller="qwenworkspace"}', values: 0+1x60}
      - {series: 'qwen_operator_workspaces{phase="Failed"}', values: 1+0x60}
      - {series: 'qwen_operator_wake_duration_seconds_bucket{le="86"}', values: 0+0x60}
      - {series: 'qwen_operator_wake_duration_seconds_bucket{le="+Inf"}', values: 0+1x60}
      - {series: 'qwen_activator_requests_total{outcome="workspace_unavailable"}', values: 0+1x60}
      - {series: 'qwen_grant_policy_check_failures_total', values: 0+1x60}
      - {series: 'qwend_agent_up{pod="shop"}', values: 0+0x60}
      - {series: 'qwend_agent_starts_total{pod="shop"}', values: 0+1x60}
      - {series: 'qwend_log_degraded{pod="shop"}', values: 1+0x60}
      - {series: 'qwend_today_tokens{pod="shop"}', values: 80+0x60}
      - {series: 'qwend_budget_tokens{pod="shop"}', values: 100+0x60}
      - {series: 'qwend_today_tokens{pod="cart"}', values: 100+0x60}
      - {series: 'qwend_budget_tokens{pod="cart"}', values: 100+0x60}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}) == 1)
        eval_time: 1h
        exp_samples: [{labels: "{}", value: 10}]
  - name: No series means no operator.
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="QwenOperatorDown"}', value: 1}]
