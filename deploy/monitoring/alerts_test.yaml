# Each check lists all that fires at that time, so a case also shows which alerts stay quiet.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy daemon, with a few dead letters and a short outage
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'up{job="nestd"}', values: 1x20 0x3 1x40}
      - {series: 'nestd_events_received_total{pipeline="taxi"}', values: 0+1000x60}
      - {series: 'nestd_events_written_total{pipeline="taxi"}', values: 0+900x60}
      - {series: 'nestd_events_duplicate_total{pipeline="taxi"}', values: 0+20x60}
      - {series: 'nestd_events_skipped_total{pipeline="taxi"}', values: 0+10x60}
      - {series: 'nestd_events_dead_total{pipeline="taxi"}', values: 0+5x60}
      - {series: 'nestd_events_held{pipeline="taxi"}', values: 0+65x60}
      - {series: 'nestd_overdue_seconds{pipeline="taxi"}', values: 0x20 60+60x3 0x40}
      - {series: 'nestd_subscription_lag_seconds{pipeline="taxi"}', values: 2x60}
      - {series: 'nestd_pull_paused{pipeline="taxi"}', values: 0x20 1x2 0x40}
      - {series: 'nestd_state_bytes{pipeline="taxi"}', values: 50x60}
      - {series: 'nestd_state_budget_bytes{pipeline="taxi"}', values: 100x60}
      - {series: 'nestd_append_errors_total{pipeline="taxi",kind="unavailable"}', values: 0x20 1+1x3 4x40}
      - {series: 'nestd_batches_resent_total{pipeline="taxi"}', values: 0x60}
      - {series: 'nestd_problems{pipeline="taxi"}', values: 0x20 1x3 0x40}
      - {series: 'nestd_config_reload_ok', values: 1x60}
    promql_expr_test:
      - expr: &firing 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})'
        eval_time: 25m
        exp_samples: []
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: the daemon disappears
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x10 stale}
      - {series: 'nestd_events_held{pipeline="taxi"}', values: 0x10 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="NestdAbsent"}', value: 1}
          - {labels: '{alertname="NestdPipelineGone",pipeline="taxi"}', value: 1}

  - name: one instance replaces another
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'nestd_events_held{pipeline="taxi",instance="a"}', values: 5x10 stale}
      - {series: 'nestd_events_held{pipeline="taxi",instance="b"}', values: _x12 5x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 40m, exp_samples: []}

  - name: a replica stops answering
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'up{job="nestd",instance="a"}', values: 1x30}
      - {series: 'up{job="nestd",instance="b"}', values: 0x30}
      - {series: 'up{job="other"}', values: 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="NestdReplicaDown",job="nestd",instance="b"}', value: 1}

  - name: BigQuery stays down
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'nestd_overdue_seconds{pipeline="taxi"}', values: 0+60x60}
      - {series: 'nestd_append_errors_total{pipeline="taxi",kind="unavailable"}', values: 0+2x60}
      - {series: 'nestd_problems{pipeline="taxi"}', values: 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="NestdEventsOverdue",pipeline="taxi"}', value: 1}
          - {labels: '{alertname="NestdAppendsFailing",pipeline="taxi",kind="unavailable"}', value: 1}
          - {labels: '{alertname="NestdProblem",pipeline="taxi"}', value: 1}

  - name: the state fills, pulling stops and starts, and a backlog grows
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'nestd_state_bytes{pipeline="taxi"}', values: 95x60}
      - {series: 'nestd_state_budget_bytes{pipeline="taxi"}', values: 100x60}
      - {series: 'nestd_pull_paused{pipeline="taxi"}', values: 0x20 1x2 0 1x2 0 1x2 0 1x2 0 1x2 0 1x20}
      - {series: 'nestd_subscription_lag_seconds{pipeline="taxi"}', values: 0x20 60+60x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NestdStateNearBudget",pipeline="taxi"}', value: 1}
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="NestdStateNearBudget",pipeline="taxi"}', value: 1}
          - {labels: '{alertname="NestdPullPaused",pipeline="taxi"}', value: 1}
      - expr: *firing
        eval_time: 55m
        exp_samples:
          - {labels: '{alertname="NestdStateNearBudget",pipeline="taxi"}', value: 1}
          - {labels: '{alertname="NestdPullPaused",pipeline="taxi"}', value: 1}
          - {labels: '{alertname="NestdBacklog",pipeline="taxi"}', value: 1}

  - name: one event goes missing
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'nestd_events_received_total{pipeline="taxi"}', values: 0+100x60}
      - {series: 'nestd_events_written_total{pipeline="taxi"}', values: 0+100x60}
      - {series: 'nestd_events_duplicate_total{pipeline="taxi"}', values: 0x60}
      - {series: 'nestd_events_skipped_total{pipeline="taxi"}', values: 0x60}
      - {series: 'nestd_events_dead_total{pipeline="taxi"}', values: 0x60}
      - {series: 'nestd_events_held{pipeline="taxi"}', values: 10x29 9x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - expr: *firing
        eval_time: 36m
        exp_samples:
          - {labels: '{alertname="NestdEventsUnaccounted",pipeline="taxi"}', value: 1}

  - name: a restart shifts the counters against the gauge
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'nestd_events_received_total{pipeline="taxi"}', values: 0+100x29 0+100x30}
      - {series: 'nestd_events_written_total{pipeline="taxi"}', values: 0+100x29 0+100x30}
      - {series: 'nestd_events_duplicate_total{pipeline="taxi"}', values: 0x60}
      - {series: 'nestd_events_skipped_total{pipeline="taxi"}', values: 0x60}
      - {series: 'nestd_events_dead_total{pipeline="taxi"}', values: 0x60}
      - {series: 'nestd_events_held{pipeline="taxi"}', values: 10x29 500x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 36m, exp_samples: []}
      - {expr: *firing, eval_time: 44m, exp_samples: []}
      - {expr: *firing, eval_time: 55m, exp_samples: []}

  - name: one event in twenty is dead
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'nestd_events_received_total{pipeline="taxi"}', values: 0+100x60}
      - {series: 'nestd_events_written_total{pipeline="taxi"}', values: 0+95x60}
      - {series: 'nestd_events_duplicate_total{pipeline="taxi"}', values: 0x60}
      - {series: 'nestd_events_skipped_total{pipeline="taxi"}', values: 0x60}
      - {series: 'nestd_events_dead_total{pipeline="taxi"}', values: 0+5x60}
      - {series: 'nestd_events_held{pipeline="taxi"}', values: 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NestdDeadLetterFlood",pipeline="taxi"}', value: 1}

  - name: a batch is sent again
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'nestd_batches_resent_total{pipeline="taxi"}', values: 0x10 1x100}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="NestdBatchResent",pipeline="taxi"}', value: 1}
      - {expr: *firing, eval_time: 80m, exp_samples: []}

  - name: a producer renames a field
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'nestd_unmapped_fields_total{pipeline="taxi",path="debug"}', values: 1+1x120}
      - {series: 'nestd_unmapped_fields_total{pipeline="taxi",path="cab_id"}', values: _x90 1+1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 89m, exp_samples: []}
      - expr: *firing
        eval_time: 96m
        exp_samples:
          - {labels: '{alertname="NestdNewUnmappedField",pipeline="taxi",path="cab_id"}', value: 1}

  - name: a config is refused, then fixed
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'nestd_config_reload_ok', values: 1x5 0x10 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="NestdConfigRefused"}', value: 1}
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: a stream goes silent behind a healthy daemon
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'pubsub_googleapis_com:subscription_oldest_unacked_message_age{subscription_id="nestd"}', values: 0+60x90}
      - {series: 'pubsub_googleapis_com:subscription_oldest_unacked_message_age{subscription_id="other"}', values: 0+60x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 55m, exp_samples: []}
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="NestdMessagesWaiting",subscription_id="nestd"}', value: 1}

  - name: a second replica finds no node for its disk
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'kube_pod_status_phase{namespace="nestd",pod="nestd-0",phase="Pending"}', values: 1x2 0x30}
      - {series: 'kube_pod_status_phase{namespace="nestd",pod="nestd-1",phase="Pending"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="NestdPodPending",namespace="nestd",pod="nestd-1"}', value: 1}

  - name: the bucket stays down
    interval: 1m
    input_series:
      - {series: 'nestd_build_info{version="v1"}', values: 1x120}
      - {series: 'nestd_bucket_problem', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="NestdProblem"}', value: 1}
