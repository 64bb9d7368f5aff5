# Example alerts; docs/monitoring.md describes the metrics. A counter appears with its
# first count, which increase() would miss, so some rules also look for a new series.
groups:
  - name: countersign
    rules:
      - alert: CountersignDown
        expr: up{job="countersign"} == 0 or countersign_ready == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} takes no actions. /readyz and its log say why."

      - alert: CountersignDiskFull
        expr: countersign_disk_full == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} refuses every proposal until its disk has more room than limits.disk_reserve."

      - alert: CountersignTargetFailing
        expr: >-
          sum by (deployment, target) (rate(countersign_actions_total{state=~"failed|unknown"}[10m]))
          / sum by (deployment, target) (rate(countersign_actions_total{state=~"failed|unknown|executed"}[10m])) > 0.25
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Over a quarter of the actions for {{ $labels.target }} cannot be sent, or get no answer in time."

      - alert: CountersignEffectContradicted
        expr: >-
          increase(countersign_effects_total{effect="contradicted"}[15m]) > 0
          or (countersign_effects_total{effect="contradicted"} unless countersign_effects_total offset 15m)
        labels: {severity: page}
        annotations:
          summary: "A read-back found that {{ $labels.target }} did not do what it answered."

      - alert: CountersignAuditUnsealed
        expr: countersign_audit_unsealed_seconds > 60
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Claims are not being sealed, so a change to them would not show."

      - alert: CountersignUnresolved
        expr: countersign_unresolved_actions > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} writes may have run. See countersign list --unresolved."

      - alert: CountersignUndeliverable
        expr: >-
          increase(countersign_actions_total{state="undeliverable"}[15m]) > 0
          or (countersign_actions_total{state="undeliverable"} unless countersign_actions_total offset 15m)
        labels: {severity: ticket}
        annotations:
          summary: "No approver could be reached for an action of {{ $labels.agent }}."

      - alert: CountersignPolicyFails
        expr: >-
          increase(countersign_policy_seconds_count{verdict="error"}[15m]) > 0
          or (countersign_policy_seconds_count{verdict="error"} unless countersign_policy_seconds_count offset 15m)
        labels: {severity: ticket}
        annotations:
          summary: "Actions are denied because the policy fails on them. The log has the rule."

      - alert: CountersignEditNotInForce
        expr: countersign_policy_in_force == 0 or countersign_config_in_force == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "The policy or config on disk does not load on {{ $labels.instance }}, so an older one is in force."

      - alert: CountersignOverloaded
        expr: rate(countersign_overload_refusals_total[5m]) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Requests keep meeting the limit {{ $labels.limit }}."

      - alert: CountersignLedgerSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(countersign_ledger_commit_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "One commit in a hundred takes over 250 ms on {{ $labels.instance }}."

      - alert: CountersignPaused
        expr: countersign_pauses > 0
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "A pause has been in force for an hour. See countersign pauses."

      - alert: CountersignCertificateExpires
        expr: countersign_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "The certificate of {{ $labels.listener }} on {{ $labels.instance }} expires within a week."

      - alert: CountersignCertificateUnusable
        expr: countersign_certificate_usable == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The certificate on disk for {{ $labels.listener }} on {{ $labels.instance }} cannot be used. See countersign doctor."
