# Run with `promtool test rules alerts.test.yml`.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a sound follower raises nothing, and neither does the one that it replaced
    interval: 1m
    input_series:
      - { series: 'up{job="indexer", instance="old"}', values: 1+0x9 stale }
      - { series: 'ledgerproof_store_up{job="indexer", instance="old", store="served"}', values: 1+0x9 stale }
      - { series: 'up{job="indexer", instance="new"}', values: _x10 1+0x30 }
      - { series: 'ledgerproof_store_up{job="indexer", instance="new", store="served"}', values: _x10 1+0x30 }
      - { series: 'ledgerproof_lag_seconds{job="indexer", instance="new"}', values: _x10 6+0x30 }
      - { series: 'ledgerproof_missing_ledgers{job="indexer", instance="new", source="sdex"}', values: _x10 900-10x30 }
      - { series: 'up{job="another service", instance="x"}', values: 0+0x40 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 40m, exp_samples: [] }

  - name: a dead follower pages, and every alert that it had raised stays until it is back
    interval: 1m
    input_series:
      - { series: 'up{job="indexer", instance="a"}', values: 1+0x179 0+0x59 1+0x9 }
      - { series: 'up{job="indexer", instance="api"}', values: 1+0x249 }
      - { series: 'ledgerproof_store_up{job="indexer", instance="api", store="lake"}', values: 1+0x249 }
      - { series: 'ledgerproof_store_up{job="indexer", instance="a", store="lake"}', values: 0+0x179 stale _x59 1+0x9 }
      - { series: 'ledgerproof_lag_seconds{job="indexer", instance="a"}', values: 600+0x179 stale }
      - { series: 'ledgerproof_bucket_readable{job="indexer", instance="a"}', values: 0+0x179 stale }
      - { series: 'ledgerproof_bucket_holes{job="indexer", instance="a"}', values: 3+0x179 stale }
      - { series: 'ledgerproof_stale_ledgers{job="indexer", instance="a", source="sdex"}', values: 7+0x179 stale }
      - { series: 'ledgerproof_failed_ledgers{job="indexer", instance="a", source="sdex"}', values: 1+0x179 stale }
      - { series: 'ledgerproof_ledgers_refused_total{job="indexer", instance="a"}', values: 0+1x179 stale }
      - { series: 'ledgerproof_verified_timestamp_seconds{job="indexer", instance="a"}', values: 0+0x179 stale }
    promql_expr_test:
      - expr: &firing count(ALERTS{alertstate="firing"})
        eval_time: 179m
        exp_samples: [{ labels: "{}", value: 8 }]
      - { expr: *firing, eval_time: 181m, exp_samples: [{ labels: "{}", value: 8 }] }
      - { expr: *firing, eval_time: 239m, exp_samples: [{ labels: "{}", value: 9 }] }
      - { expr: *firing, eval_time: 242m, exp_samples: [] }
    alert_rule_test:
      - alertname: LedgerproofDown
        eval_time: 183m
        exp_alerts:
          - exp_labels: { severity: page, job: indexer, instance: a }
            exp_annotations: { summary: a does not report. Its other alerts stay as they were. }
      - alertname: LedgerproofBehind
        eval_time: 179m
        exp_alerts:
          - exp_labels: { severity: page, job: indexer, instance: a }
            exp_annotations: { summary: The served tier is 10m 0s behind the network. }
      - alertname: LedgerproofGap
        eval_time: 179m
        exp_alerts:
          - exp_labels: { severity: ticket, job: indexer, instance: a }
            exp_annotations: { summary: 3 ledgers are missing and are not being filled. }
      - alertname: LedgerproofGap
        eval_time: 239m
        exp_alerts:
          - exp_labels: { severity: ticket, job: indexer, instance: a }
            exp_annotations: { summary: Some ledgers are missing and are not being filled. }

  - name: so does one that service discovery has dropped, but an alert that had cleared stays clear
    interval: 1m
    input_series:
      - { series: 'up{job="indexer", instance="a"}', values: 1+0x9 stale }
      - { series: 'ledgerproof_store_up{job="indexer", instance="a", store="lake"}', values: 1+0x9 stale }
      - { series: 'ledgerproof_failed_ledgers{job="indexer", instance="a", source="sdex"}', values: 1+0x9 stale }
      - { series: 'ledgerproof_failed_ledgers{job="indexer", instance="a", source="band"}', values: 1+0x4 0+0x4 stale }
    promql_expr_test:
      - expr: count by (alertname, source) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="LedgerproofDown"}', value: 1 }
          - { labels: '{alertname="LedgerproofGateFailed", source="sdex"}', value: 1 }

  - name: one that never started pages
    interval: 1m
    input_series:
      - { series: 'up{job="ledgerproof", instance="a"}', values: 0+0x9 }
    alert_rule_test:
      - alertname: LedgerproofDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: page, job: ledgerproof, instance: a }
            exp_annotations: { summary: a does not report. Its other alerts stay as they were. }

  - name: so does having none to scrape
    interval: 1m
    alert_rule_test:
      - alertname: LedgerproofDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: ledgerproof does not report. Its other alerts stay as they were. }
