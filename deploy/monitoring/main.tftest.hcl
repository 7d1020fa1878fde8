mock_provider "google" {}

variables {
  project               = "acme-prod"
  notification_channels = []
}

run "rules_become_policies" {
  assert {
    condition     = google_monitoring_alert_policy.nestd["NestdAbsent"].conditions[0].condition_prometheus_query_language[0].duration == "600s"
    error_message = "A rule's minutes must become seconds."
  }
}

run "logs_stand_in_for_metrics" {
  variables {
    subscriptions = "clicks|orders"
    logs          = { name = "nestd", resource = "cloud_run_worker_pool", label = "worker_pool_name" }
  }
  assert {
    condition     = keys(google_monitoring_alert_policy.nestd) == ["NestdMessagesWaiting"] && strcontains(google_monitoring_alert_policy.nestd["NestdMessagesWaiting"].conditions[0].condition_prometheus_query_language[0].query, "\"clicks|orders\"")
    error_message = "Only Pub/Sub's metric exists without a collector, and its alert must name the subscriptions."
  }
  assert {
    condition     = google_monitoring_alert_policy.log["NestdEventsOverdue"].conditions[0].condition_matched_log[0].filter == "resource.type = \"cloud_run_worker_pool\" AND resource.labels.worker_pool_name = \"nestd\" AND jsonPayload.message = \"status\" AND jsonPayload.overdue_seconds > 1200"
    error_message = "A rule's filter must apply to this deployment's status lines."
  }
}
