locals {
  # Custom roles, because roles/bigquery.dataEditor can also delete and export tables.
  dataset_permissions = {
    daemon = [
      "bigquery.tables.create",
      "bigquery.tables.get",
      "bigquery.tables.getData",     # a view's creator must be able to read its table
      "bigquery.tables.setCategory", # for policy_tags
      "bigquery.tables.update",
      "bigquery.tables.updateData",
    ]
    compact = [
      "bigquery.tables.get",
      "bigquery.tables.getData",
      "bigquery.tables.updateData",
    ]
  }
}

resource "google_service_account" "nestd" {
  for_each = local.dataset_permissions

  project      = var.project
  account_id   = "${var.name}-${each.key}"
  display_name = "${var.name} ${each.key}"

  depends_on = [google_project_service.api]
}

resource "google_project_iam_custom_role" "dataset" {
  for_each = local.dataset_permissions

  project     = var.project
  role_id     = replace("${var.name}-${each.key}", "-", "_")
  title       = "${var.name} ${each.key}"
  permissions = each.value

  depends_on = [google_project_service.api]
}

# Unlike google_bigquery_dataset_iam_member, this leaves the dataset's authorized views in place.
resource "google_bigquery_dataset_access" "nestd" {
  for_each = local.dataset_permissions

  project       = var.project
  dataset_id    = local.dataset
  role          = google_project_iam_custom_role.dataset[each.key].name
  user_by_email = google_service_account.nestd[each.key].email
}

# A materialized view's query cannot be changed, so nestd replaces <table>_summary when its config changes.
resource "google_project_iam_custom_role" "summaries" {
  project     = var.project
  role_id     = replace("${var.name}-summaries", "-", "_")
  title       = "${var.name} summaries"
  permissions = ["bigquery.tables.delete"]

  depends_on = [google_project_service.api]
}

resource "google_project_iam_member" "summaries" {
  project = var.project
  role    = google_project_iam_custom_role.summaries.name
  member  = google_service_account.nestd["daemon"].member

  condition {
    title = "${var.name} summaries only"
    expression = join(" && ", [
      "resource.service == 'bigquery.googleapis.com'",
      "resource.type == 'bigquery.googleapis.com/Table'",
      "resource.name.startsWith('projects/${var.project}/datasets/${var.dataset}/tables/')",
      "resource.name.endsWith('_summary')",
    ])
  }
}

locals {
  # Grants on the default source have no prefix.
  prefixes = { for key in keys(var.sources) : key => key == "default" ? "" : "${key}/" }
}

# The viewer role lets nestd read the subscription's settings.
resource "google_pubsub_subscription_iam_member" "daemon" {
  for_each = {
    for pair in setproduct(keys(var.sources), ["roles/pubsub.subscriber", "roles/pubsub.viewer"]) :
    "${local.prefixes[pair[0]]}${pair[1]}" => { source = pair[0], role = pair[1] }
  }

  project      = var.project
  subscription = local.subscriptions[each.value.source]
  role         = each.value.role
  member       = google_service_account.nestd["daemon"].member
}

# nestd asks the topic for its schema's name, and then the schema for each revision.
resource "google_pubsub_topic_iam_member" "schema" {
  for_each = { for key, source in var.sources : key => source if source.schema != null }

  topic  = local.topics[each.key]
  role   = "roles/pubsub.viewer"
  member = google_service_account.nestd["daemon"].member
}

resource "google_pubsub_schema_iam_member" "daemon" {
  for_each = toset(compact(values(var.sources)[*].schema))

  schema = each.key
  role   = "roles/pubsub.viewer"
  member = google_service_account.nestd["daemon"].member
}

resource "google_storage_bucket_iam_member" "daemon" {
  count = local.uses_bucket ? 1 : 0

  bucket = local.bucket
  role   = "roles/storage.objectUser"
  member = google_service_account.nestd["daemon"].member
}

# Only compaction runs queries, so only it can run up a query bill.
resource "google_project_iam_member" "compact" {
  project = var.project
  role    = "roles/bigquery.jobUser"
  member  = google_service_account.nestd["compact"].member
}

resource "google_pubsub_topic_iam_member" "publisher" {
  for_each = {
    for pair in setproduct(keys(local.new_topics), var.publishers) :
    "${local.prefixes[pair[0]]}${pair[1]}" => { source = pair[0], member = pair[1] }
  }

  project = var.project
  topic   = google_pubsub_topic.events[each.value.source].name
  role    = "roles/pubsub.publisher"
  member  = each.value.member
}

# The Kubernetes service accounts are those of ../gke/accounts.yaml.
resource "google_service_account_iam_member" "gke" {
  for_each = toset(var.gke_namespace == null ? [] : keys(local.dataset_permissions))

  service_account_id = google_service_account.nestd[each.key].name
  role               = "roles/iam.workloadIdentityUser"
  member             = "serviceAccount:${var.project}.svc.id.goog[${var.gke_namespace}/nestd-${each.key}]"
}
