# For `promtool test rules`.
rule_files: [alerts.yml]

tests:
  - name: a busy farm raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="shaderfarm"}', values: 1x90 }
      - { series: 'shaderfarm_campaigns{job="shaderfarm", state="running"}', values: 1x90 }
      - { series: 'shaderfarm_cases_total{job="shaderfarm", driver="busy"}', values: 0+1000x90 }
      - { series: 'shaderfarm_cases_total{job="shaderfarm", driver="retired"}', values: 5x90 }
      - { series: 'shaderfarm_errors_total{job="shaderfarm", driver="busy"}', values: 0+1x90 }
      - { series: 'shaderfarm_errors_total{job="shaderfarm", driver="retired"}', values: 5x90 }
      - { series: 'shaderfarm_devices{job="shaderfarm", state="working"}', values: 4x90 }
      - { series: 'shaderfarm_findings{job="shaderfarm", state="open", blame="driver"}', values: 3x90 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 80m, exp_samples: [] }

  - name: a farm with every ailment raises every alert
    interval: 1m
    input_series:
      - { series: 'up{job="shaderfarm"}', values: 0x90 }
      - { series: 'shaderfarm_campaigns{job="shaderfarm", state="running"}', values: 1x90 }
      - { series: 'shaderfarm_cases_total{job="shaderfarm"}', values: 5x90 }
      - { series: 'shaderfarm_errors_total{job="shaderfarm"}', values: 0+1x90 }
      - { series: 'shaderfarm_agents{job="shaderfarm", state="lost"}', values: 1x90 }
      - { series: 'shaderfarm_devices{job="shaderfarm", state="stalled"}', values: 1x90 }
      - { series: 'shaderfarm_findings{job="shaderfarm", state="regressed", blame="driver"}', values: 1x90 }
      - { series: 'shaderfarm_findings{job="shaderfarm", state="open", blame="reference"}', values: 1x90 }
      - { series: 'shaderfarm_reference_conflicts_total{job="shaderfarm"}', values: 0+1x90 }
      - { series: 'shaderfarm_webhook_waiting{job="shaderfarm"}', values: 1x90 }
      - { series: 'shaderfarm_webhook_failures_total{job="shaderfarm"}', values: 0+1x90 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples: [{ labels: "{}", value: 9 }]
