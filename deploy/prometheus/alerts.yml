groups:
  - name: shaderfarm
    rules:
      - alert: ShaderfarmDown
        expr: up{job="shaderfarm"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The coordinator does not answer, or refuses the token.

      - alert: ShaderfarmNotFuzzing
        expr: >
          shaderfarm_campaigns{state="running"} > 0
          unless on (job, instance) rate(shaderfarm_cases_total[15m]) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: A campaign is running, but no case has run for 15 minutes.

      - alert: ShaderfarmAgentLost
        expr: shaderfarm_agents{state="lost"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Agents fell silent and have not come back. The Fleet page names them.

      - alert: ShaderfarmDeviceOutOfWork
        expr: shaderfarm_devices{state=~"stalled|rested"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Devices are {{ $labels.state }}. The Fleet page names them."

      - alert: ShaderfarmFindingRegressed
        expr: sum without (blame) (shaderfarm_findings{state="regressed"}) > 0
        labels: { severity: warning }
        annotations:
          summary: A finding came back after its fix.

      - alert: ShaderfarmSuspectsItself
        expr: shaderfarm_findings{state="open", blame=~"reference|hardware"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Open findings have the blame {{ $labels.blame }}. Check them before sending any."

      - alert: ShaderfarmHostsDisagree
        expr: increase(shaderfarm_reference_conflicts_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: Two hosts worked out different expected results. One of them may be faulty.

      - alert: ShaderfarmErrors
        expr: rate(shaderfarm_errors_total[30m]) > 0.01 * rate(shaderfarm_cases_total[30m])
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of a kind's seeds fail in the farm itself. The agents' logs say why.

      - alert: ShaderfarmWebhookStuck
        expr: shaderfarm_webhook_waiting > 0 and increase(shaderfarm_webhook_failures_total[15m]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: News of findings does not reach the webhook.
