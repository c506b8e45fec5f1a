# Prometheus alert rules. Each alert's runbook entry is in docs/operations.md.
groups:
  - name: ledgerproof
    rules:
      - alert: LedgerproofBehind
        expr: ledgerproof_lag_seconds > 120 unless ledgerproof_bucket_stopped == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: The served tier is {{ $value | humanizeDuration }} behind the network.
      - alert: LedgerproofBucketStopped
        expr: ledgerproof_bucket_stopped == 1 or ledgerproof_bucket_readable == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: The bucket has stopped growing or cannot be read.
      - alert: LedgerproofStoreDown
        expr: ledgerproof_store_up == 0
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
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value }} ledgers are missing and are not being filled."
      - alert: LedgerproofStale
        expr: ledgerproof_stale_ledgers > 0 and delta(ledgerproof_stale_ledgers[30m]) >= 0
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value }} ledgers of {{ $labels.source }} are stale and are not being derived."
      - alert: LedgerproofGateFailed
        expr: ledgerproof_failed_ledgers > 0 or ledgerproof_lake_breakages > 0
        labels: { severity: page }
        annotations:
          summary: Stored data has failed verification.
      - alert: LedgerproofLedgerRefused
        expr: increase(ledgerproof_ledgers_refused_total[15m]) > 0
        labels: { severity: page }
        annotations:
          summary: A ledger in the bucket failed its hash checks.
      - alert: LedgerproofNotVerified
        expr: time() - ledgerproof_verified_timestamp_seconds > 7200
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: Nothing has been verified for two hours.
