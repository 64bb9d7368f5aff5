# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a counter's first count alerts, and the alert ends
    interval: 1m
    input_series:
      - series: countersign_effects_total{effect="contradicted", target="payments"}
        values: _x19 1x40 2x5
      - series: countersign_effects_total{effect="confirmed", target="payments"}
        values: 1+1x65
    alert_rule_test:
      - {alertname: CountersignEffectContradicted, eval_time: 10m}
      - alertname: CountersignEffectContradicted
        eval_time: 20m
        exp_alerts: &contradicted
          - exp_labels: {severity: page, effect: contradicted, target: payments}
            exp_annotations: {summary: A read-back found that payments did not do what it answered.}
      - {alertname: CountersignEffectContradicted, eval_time: 50m}
      - {alertname: CountersignEffectContradicted, eval_time: 62m, exp_alerts: *contradicted}

  - name: a moment without the ledger pages nobody
    interval: 1m
    input_series:
      - series: countersign_ready{instance="a"}
        values: 1 0 1 1 0 0 0 0
    alert_rule_test:
      - {alertname: CountersignDown, eval_time: 2m}
      - alertname: CountersignDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: page, instance: a}
            exp_annotations: {summary: a takes no actions. /readyz and its log say why.}

  - name: a full disk and a bad certificate alert while the instance is ready
    interval: 1m
    input_series:
      - {series: 'countersign_disk_full{instance="a"}', values: 0 1x15}
      - {series: 'countersign_certificate_usable{instance="a", listener="admin"}', values: 1 0x15}
    alert_rule_test:
      - alertname: CountersignDiskFull
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: page, instance: a}
            exp_annotations: {summary: a refuses every proposal until its disk has more room than limits.disk_reserve.}
      - {alertname: CountersignCertificateUnusable, eval_time: 4m}
      - alertname: CountersignCertificateUnusable
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a, listener: admin}
            exp_annotations: {summary: The certificate on disk for admin on a cannot be used. See countersign doctor.}

  - name: a target that keeps timing out alerts, and one that failed once does not
    interval: 1m
    input_series:
      - {series: 'countersign_actions_total{target="hung", state="unknown"}', values: 1+1x30}
      - {series: 'countersign_actions_total{target="quiet", state="failed"}', values: 1 2x30}
      - {series: 'countersign_actions_total{target="busy", state="failed"}', values: 1+1x30}
      - {series: 'countersign_actions_total{target="busy", state="executed"}', values: 1+100x30}
    alert_rule_test:
      - alertname: CountersignTargetFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: ticket, target: hung}
            exp_annotations: {summary: "Over a quarter of the actions for hung cannot be sent, or get no answer in time."}
