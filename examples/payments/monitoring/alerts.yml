# Prometheus rules for a service that uses otelidem. docs/operations.md says what
# to do about each. Gauges describe the whole store, so they are combined with max.
groups:
  - name: idemgen
    rules:
      # This counts held records, and not those that the service will try again.
      - alert: IdempotentOutcomeUnknown
        expr: max by (job, operation) (idempotent_records_unknown) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} calls to {{ $labels.operation }} may or may not have had their effect"
          description: Group them with idemctl causes, and settle or resume them by the runbook.

      - alert: IdempotentBacklogOld
        expr: max by (job, operation) (idempotent_backlog_age_seconds) > 900
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "A stored request to {{ $labels.operation }} has waited for {{ $value | humanizeDuration }}"
          description: Its attempts keep failing, or no instance takes the work. idemctl causes says which.

      # Most are finished by the client's own retry, so this waits for that.
      - alert: IdempotentCallPartial
        expr: max by (job, operation) (idempotent_records_partial) > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} calls to {{ $labels.operation }} stopped after some of their steps"
          description: Find them with idemctl list --state partial, and finish or undo them by the runbook.

      - alert: IdempotentTransactionUnused
        expr: sum by (job, operation) (increase(idempotent_transactions_unused_total[1h])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.operation }} succeeded without using its transaction"
          description: If it writes through another connection, a crash can repeat those writes.

      - alert: IdempotentCallsUnavailable
        expr: >
          sum by (job, operation) (rate(idempotent_calls_total{outcome="unavailable"}[5m]))
          / sum by (job, operation) (rate(idempotent_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.operation }} get 503"
          description: The store is failing, or a sealing key or hash secret is missing. The log says which.

      - alert: IdempotentCallStuck
        expr: max by (job, operation) (idempotent_records_stuck) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Calls to {{ $labels.operation }} are running without progress"

      - alert: IdempotentTransactionStuck
        expr: max by (job) (idempotent_transactions_stuck) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Transactional calls are holding their keys and connections
          description: idemctl stats --unresolved names their PostgreSQL processes.

      - alert: IdempotentGaugesBlind
        expr: max by (job) (idempotent_store_up) == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: No instance can count unresolved records, so the alerts on them cannot fire

      - alert: IdempotentKeysReused
        expr: sum by (job, operation) (increase(idempotent_calls_total{outcome="mismatch"}[15m])) > 10
        labels: {severity: ticket}
        annotations:
          summary: "Clients of {{ $labels.operation }} are sending different requests under one key"

      - alert: IdempotentUniqueConflicts
        expr: sum by (job, operation) (increase(idempotent_calls_total{outcome="unique_conflict"}[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.operation }} ran, but another record for its key was stored first"
