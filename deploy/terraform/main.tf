# What every deployment needs. nestd makes its own tables and views.

locals {
  # The source called default keeps the plain name.
  names = { for key in keys(var.sources) : key => key == "default" ? var.name : "${var.name}-${key}" }

  new_topics        = { for key, source in var.sources : key => source if source.topic == null && source.subscription == null }
  new_subscriptions = { for key, source in var.sources : key => source if source.subscription == null }

  topics = merge(
    { for key, source in var.sources : key => source.topic if source.topic != null },
    { for key, topic in google_pubsub_topic.events : key => topic.id },
  )
  subscriptions = { for key, source in var.sources : key => try(google_pubsub_subscription.events[key].name, source.subscription) }

  dataset     = var.existing_dataset ? var.dataset : google_bigquery_dataset.events[0].dataset_id
  uses_bucket = var.bucket || var.existing_bucket != null
  bucket      = try(google_storage_bucket.state[0].name, var.existing_bucket)
}

resource "google_project_service" "api" {
  for_each = toset(concat(["bigquery", "bigquerystorage", "iam", "iamcredentials", "pubsub"], local.uses_bucket ? ["storage"] : []))

  project            = var.project
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

resource "google_pubsub_topic" "events" {
  for_each = local.new_topics

  project = var.project
  name    = local.names[each.key]

  dynamic "schema_settings" {
    for_each = compact([each.value.schema])
    content {
      schema   = schema_settings.value
      encoding = each.value.encoding
    }
  }

  depends_on = [google_project_service.api]
}

# It has no dead-letter policy: every restart would count as a failed delivery of the messages held.
resource "google_pubsub_subscription" "events" {
  for_each = local.new_subscriptions

  project = var.project
  name    = local.names[each.key]
  topic   = local.topics[each.key]

  ack_deadline_seconds       = 60
  message_retention_duration = "${var.retention_days * 86400}s"

  # With a disk, messages are acked before BigQuery has them, and seeking back replaces a lost disk. A bucket is not lost.
  retain_acked_messages = var.disk && !local.uses_bucket

  expiration_policy {
    ttl = "" # never
  }

  depends_on = [google_project_service.api]
}

resource "google_bigquery_dataset" "events" {
  count = var.existing_dataset ? 0 : 1

  project    = var.project
  dataset_id = var.dataset
  location   = var.location

  depends_on = [google_project_service.api]
}

# It has no lifecycle rule, which would delete acked events during a long outage. nestd deletes what it no longer needs.
resource "google_storage_bucket" "state" {
  count = var.bucket && var.existing_bucket == null ? 1 : 0

  project  = var.project
  name     = "${replace(var.project, "/[.:]/", "-")}-${var.name}-state"
  location = var.region

  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  # Soft delete would bill each deleted object for another week, and keep what `nestd forget` has erased.
  soft_delete_policy {
    retention_duration_seconds = 0
  }

  depends_on = [google_project_service.api]
}

# These keep the topic and the subscription, with its messages, of a deployment that was made with a single source.
moved {
  from = google_pubsub_topic.events
  to   = google_pubsub_topic.events["default"]
}

moved {
  from = google_pubsub_subscription.events
  to   = google_pubsub_subscription.events["default"]
}
