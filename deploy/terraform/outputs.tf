output "topic" {
  description = "Where producers of the default source publish."
  value       = lookup(local.topics, "default", null)
}

output "topics" {
  description = "Where producers publish, by source."
  value       = local.topics
}

output "subscriptions" {
  description = "What nestd reads, by source."
  value       = local.subscriptions
}

output "env" {
  description = "The variables for nestd.yaml to expand. The source called orders gives NESTD_SUBSCRIPTION_ORDERS."
  value = merge(
    { NESTD_PROJECT = var.project, NESTD_DATASET = local.dataset },
    { for key, name in local.subscriptions : "NESTD_SUBSCRIPTION${key == "default" ? "" : "_${upper(replace(key, "-", "_"))}"}" => name },
    local.uses_bucket ? { NESTD_STATE = "gs://${local.bucket}/${var.name}" } : {},
  )
}

output "service_accounts" {
  description = "The addresses of the daemon and compact identities."
  value       = { for role, account in google_service_account.nestd : role => account.email }

  # Whatever runs as one of them starts after its grants.
  depends_on = [
    google_bigquery_dataset_access.nestd,
    google_project_iam_member.compact,
    google_pubsub_schema_iam_member.daemon,
    google_pubsub_subscription_iam_member.daemon,
    google_pubsub_topic_iam_member.schema,
    google_storage_bucket_iam_member.daemon,
  ]
}
