# Prometheus alerting rules. main.tf makes Cloud Monitoring policies of them,
# so every `for` is in minutes and no annotation is a template.
# The annotation `log` is the same alert as a filter on nestd's status lines, for where no metrics are collected.
groups:
  - name: nestd
    rules:
      - alert: NestdAbsent
        expr: absent(nestd_build_info)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No nestd reports metrics.
          description: Messages wait in the subscription until its retention ends. Read the logs of the last start.

      - alert: NestdPipelineGone
        expr: |
          max by (pipeline) (max_over_time(nestd_events_held[6h]))
          unless max by (pipeline) (nestd_events_held)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A pipeline has stopped reporting metrics.
          description: If it was removed on purpose, this ends after six hours.

      - alert: NestdReplicaDown
        expr: up{job="nestd"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A replica does not answer.
          description: The windows on its disk are not written until it runs again or the disk is drained.

      - alert: NestdPodPending
        expr: max by (namespace, pod) (kube_pod_status_phase{phase="Pending", pod=~"nestd-.*"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A pod cannot start.
          description: See why with `kubectl describe pod`. Usually no node can attach its disk, whose windows then wait.

      # Only Pub/Sub can tell a stream that has gone silent from a quiet topic. An hour is past any max_age of state: none.
      - alert: NestdMessagesWaiting
        expr: max by (subscription_id) (pubsub_googleapis_com:subscription_oldest_unacked_message_age{subscription_id=~"nestd.*"}) > 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A message has waited in a subscription for over an hour.
          description: If nestd is running and reports no problem, check Pub/Sub's throughput quota, then restart nestd.

      - alert: NestdEventsOverdue
        expr: max by (pipeline) (nestd_overdue_seconds) > 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Events should have reached BigQuery over 15 minutes ago.
          description: nestd holds them and keeps trying. The status page and the log give BigQuery's answer.
          log: jsonPayload.overdue_seconds > 1200

      - alert: NestdPullPaused
        expr: max by (pipeline) (avg_over_time(nestd_pull_paused[10m])) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A pipeline is at its budget and mostly not pulling.
          description: If appends fail, fix that. Otherwise give it more disk or memory.
          log: jsonPayload.paused = true AND jsonPayload.problem_seconds > 300

      # The gap's change, since Managed Service for Prometheus counts from a series' first sample.
      - alert: NestdEventsUnaccounted
        expr: |
          delta((
            nestd_events_received_total - nestd_events_written_total - nestd_events_duplicate_total
            - nestd_events_skipped_total - nestd_events_dead_total - nestd_events_held
          )[15m:1m]) != 0
          unless resets(nestd_events_received_total[20m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Received events do not equal those written, duplicate, skipped, dead and held.
          description: This is a bug in nestd. Keep the logs and a snapshot of the disk.
          log: jsonPayload.unaccounted > 0

      - alert: NestdDeadLetterFlood
        expr: |
          sum by (pipeline) (rate(nestd_events_dead_total[10m]))
          / sum by (pipeline) (rate(nestd_events_received_total[10m])) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of events are dead letters.
          description: See why with `nestd dead list`, fix the producer or the config, then run `nestd dead replay`.
          log: jsonPayload.dead_share > 0.01

      - alert: NestdBacklog
        expr: max by (pipeline) (nestd_subscription_lag_seconds) > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A pipeline is over 15 minutes behind its subscription.
          description: If the lag keeps growing while nestd pulls, add CPU or replicas.
          log: jsonPayload.lag_seconds > 1800

      - alert: NestdStateNearBudget
        expr: max by (pipeline) (nestd_state_bytes / (nestd_state_budget_bytes > 0)) > 0.6
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A pipeline's state is over 60% of its budget.
          description: From 70% on, windows close early, which makes more rows. Give it more disk or memory.
          log: jsonPayload.budget_share > 0.6

      - alert: NestdAppendsFailing
        expr: sum by (pipeline, kind) (rate(nestd_append_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Appends to BigQuery keep failing.
          description: Run `nestd check --live`.

      - alert: NestdBatchResent
        expr: sum by (pipeline) (increase(nestd_batches_resent_total[1h])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A batch lost its stream and was sent again, so the table may repeat events.
          description: The views hide the repeats, and `nestd compact` removes them.
          log: jsonPayload.resent > 0

      - alert: NestdNewUnmappedField
        expr: |
          sum by (pipeline, path) (nestd_unmapped_fields_total)
          unless sum by (pipeline, path) (max_over_time(nestd_unmapped_fields_total[23h] offset 1h))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Events have a new field that no column takes.
          description: It is kept in `_extra`. If a producer renamed a field, add the name to its column's `also`.

      - alert: NestdConfigRefused
        expr: nestd_config_reload_ok == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A new config was refused, and the old one still runs.
          description: The status page says why. Fix the file now, because a restart would fail on it.
          log: jsonPayload.config_refused = true

      - alert: NestdProblem
        expr: max by (pipeline) (nestd_problems) > 0 or max(nestd_bucket_problem) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A pipeline, or the bucket, has had a problem for 15 minutes.
          description: The status page and the log name it.
          log: jsonPayload.problem_seconds > 900
