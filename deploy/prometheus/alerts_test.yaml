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
