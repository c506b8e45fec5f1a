# Prometheus alert rules. Each alert's runbook entry is in docs/operations.md.
# Test them with `promtool test rules alerts.test.yml`.
groups:
  - name: ledgerproof
    rules:
      # Processes that reported within a week, and whose scrape now fails or whose whole job is gone.
      - record: ledgerproof:silent
        expr: >
          group by (job, instance) (
            (last_over_time(ledgerproof_store_up[7d]) and on (job, instance) up == 0)
            or (last_over_time(ledgerproof_store_up[7d]) unless on (job) ledgerproof_store_up))
      # A dead process reports no trouble, so the alerts that it had raised are held, at the value 0.
      - record: ledgerproof:held
        expr: >
          0 * max without (alertstate, severity) (ALERTS{alertname=~"Ledgerproof.+", alertstate="firing"})
          and on (job, instance) ledgerproof:silent
      - alert: LedgerproofDown
        expr: >
          ledgerproof:silent
          or group by (job, instance) (up{job=~".*ledgerproof.*"} == 0)
          or (absent_over_time(ledgerproof_store_up[7d]) unless on () up{job=~".*ledgerproof.*"})
        for: 2m
        labels: { severity: page }
        annotations:
          summary: '{{ or $labels.instance "ledgerproof" }} does not report. Its other alerts stay as they were.'
      - alert: LedgerproofBehind
        expr: >
          (ledgerproof_lag_seconds > 120 unless ledgerproof_bucket_stopped == 1)
          or ignoring (alertname) ledgerproof:held{alertname="LedgerproofBehind"}
        for: 5m
        labels: { severity: page }
        annotations:
          summary: The served tier is {{ with $value }}{{ humanizeDuration . }} {{ end }}behind the network.
      - alert: LedgerproofBucketStopped
        expr: >
          ledgerproof_bucket_stopped == 1 or ledgerproof_bucket_readable == 0
          or ignoring (alertname) ledgerproof:held{alertname="LedgerproofBucketStopped"}
        for: 5m
        labels: { severity: page }
        annotations:
          summary: The bucket has stopped growing or cannot be read.
      - alert: LedgerproofStoreDown
        expr: >
          ledgerproof_store_up == 0
          or ignoring (alertname) ledgerproof:held{alertname="LedgerproofStoreDown"}
        for: 5m
        labels: { severity: page }
        annotations:
          summary: The {{ $labels.store }} store does not answer.
      # A backfill has missing ledgers too, but their number falls.
      - alert: LedgerproofGap
        expr: >
          ledgerproof_bucket_holes > 0
          or (ledgerproof_missing_ledgers > 0 and delta(ledgerproof_missing_ledgers[15m]) >= 0)
          or (ledgerproof_lake_ledgers{state="missing"} > 0
              and delta(ledgerproof_lake_ledgers{state="missing"}[15m]) >= 0)
          or ignoring (alertname) ledgerproof:held{alertname="LedgerproofGap"}
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: '{{ or $value "Some" }} ledgers are missing and are not being filled.'
      - alert: LedgerproofStale
        expr: >
          (ledgerproof_stale_ledgers > 0 and delta(ledgerproof_stale_ledgers[30m]) >= 0)
          or ignoring (alertname) ledgerproof:held{alertname="LedgerproofStale"}
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: '{{ or $value "Some" }} ledgers of {{ $labels.source }} are stale and are not being derived.'
      - alert: LedgerproofGateFailed
        expr: >
          ledgerproof_failed_ledgers > 0 or ledgerproof_lake_breakages > 0
          or ignoring (alertname) ledgerproof:held{alertname="LedgerproofGateFailed"}
        labels: { severity: page }
        annotations:
          summary: Stored data has failed verification.
      - alert: LedgerproofLedgerRefused
        expr: >
          increase(ledgerproof_ledgers_refused_total[15m]) > 0
          or ignoring (alertname) ledgerproof:held{alertname="LedgerproofLedgerRefused"}
        labels: { severity: page }
        annotations:
          summary: A ledger in the bucket failed its hash checks.
      - alert: LedgerproofNotVerified
        expr: >
          time() - ledgerproof_verified_timestamp_seconds > 7200
          or ignoring (alertname) ledgerproof:held{alertname="LedgerproofNotVerified"}
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: Nothing has been verified for two hours.
