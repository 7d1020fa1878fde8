mock_provider "google" {
  mock_resource "google_service_account" {
    defaults = {
      name   = "projects/acme-prod/serviceAccounts/mocked@acme-prod.iam.gserviceaccount.com"
      email  = "mocked@acme-prod.iam.gserviceaccount.com"
      member = "serviceAccount:mocked@acme-prod.iam.gserviceaccount.com"
    }
  }
}

variables {
  project = "acme-prod"
}

run "a_lost_disk_can_be_replayed" {
  assert {
    condition     = google_pubsub_subscription.events["default"].retain_acked_messages && google_pubsub_subscription.events["default"].message_retention_duration == "604800s"
    error_message = "Acked messages must be kept for a week."
  }
  assert {
    condition     = google_pubsub_subscription.events["default"].expiration_policy[0].ttl == ""
    error_message = "The subscription must not expire."
  }
  assert {
    condition     = length(google_service_account_iam_member.gke) == 0
    error_message = "No pod may act as nestd unless a namespace is given."
  }
}

run "no_disk_keeps_no_acked_messages" {
  variables {
    disk = false
  }
  assert {
    condition     = !google_pubsub_subscription.events["default"].retain_acked_messages
    error_message = "Acked messages are already in BigQuery, and keeping them costs money."
  }
}

run "each_pod_gets_its_own_identity" {
  variables {
    gke_namespace = "events"
  }
  assert {
    condition = { for role, grant in google_service_account_iam_member.gke : role => grant.member } == {
      daemon  = "serviceAccount:acme-prod.svc.id.goog[events/nestd-daemon]"
      compact = "serviceAccount:acme-prod.svc.id.goog[events/nestd-compact]"
    }
    error_message = "The bindings must name the Kubernetes service accounts."
  }
}

run "retention_must_outlast_a_window" {
  command = plan
  variables {
    retention_days = 1
  }
  expect_failures = [var.retention_days]
}

run "a_bucket_needs_no_retained_messages" {
  variables {
    bucket = true
  }
  assert {
    condition     = !google_pubsub_subscription.events["default"].retain_acked_messages && google_storage_bucket.state[0].soft_delete_policy[0].retention_duration_seconds == 0
    error_message = "Neither acked messages nor deleted objects may be billed."
  }
  assert {
    condition     = output.env.NESTD_STATE == "gs://acme-prod-nestd-state/nestd" && google_storage_bucket_iam_member.daemon[0].bucket == "acme-prod-nestd-state"
    error_message = "nestd must be told of its bucket, and may use it."
  }
}

run "existing_resources_and_several_sources" {
  variables {
    existing_dataset = true
    existing_bucket  = "shared"
    publishers       = ["serviceAccount:shop@acme-prod.iam.gserviceaccount.com"]
    sources = {
      clicks   = {}
      orders   = { topic = "projects/shop/topics/orders", schema = "projects/shop/schemas/order" }
      old-logs = { subscription = "logs" }
    }
  }
  assert {
    condition     = keys(google_pubsub_topic.events) == ["clicks"] && keys(google_pubsub_subscription.events) == ["clicks", "orders"] && length(google_bigquery_dataset.events) + length(google_storage_bucket.state) == 0
    error_message = "Only what does not exist may be created."
  }
  assert {
    condition = tomap(output.env) == tomap({
      NESTD_PROJECT             = "acme-prod", NESTD_DATASET = "nestd", NESTD_STATE = "gs://shared/nestd",
      NESTD_SUBSCRIPTION_CLICKS = "nestd-clicks", NESTD_SUBSCRIPTION_ORDERS = "nestd-orders", NESTD_SUBSCRIPTION_OLD_LOGS = "logs",
    })
    error_message = "Each source must have its variable."
  }
  assert {
    condition     = length(google_pubsub_subscription_iam_member.daemon) == 6 && google_pubsub_topic_iam_member.schema["orders"].topic == "projects/shop/topics/orders" && keys(google_pubsub_schema_iam_member.daemon) == ["projects/shop/schemas/order"]
    error_message = "nestd must be able to read each subscription, and the schema of a topic that has one."
  }
}
