module "base" {
  source = "../terraform"

  project          = var.project
  name             = var.name
  sources          = var.sources
  publishers       = var.publishers
  dataset          = var.dataset
  existing_dataset = var.existing_dataset
  location         = coalesce(var.location, var.region)
  region           = var.region
  disk             = false
  bucket           = var.bucket
  existing_bucket  = var.existing_bucket
}

locals {
  config_dir  = "/etc/nestd"
  config_file = "nestd.yaml"
  env         = merge({ NESTD_STATE = "none" }, module.base.env, { NESTD_CONFIG = "${local.config_dir}/${local.config_file}" })

  memory_gib = coalesce(var.memory_gib, var.bucket || var.existing_bucket != null ? 1 : 2)
  collector  = var.service && var.collector_image != null

  # nestd sizes its memory from GOMEMLIMIT, whatever cgroup limit Cloud Run shows it.
  daemon_env = merge(local.env, { GOMEMLIMIT = "${local.memory_gib * 870}MiB" })
  # Each read of the config is a billed access to its secret.
  daemon_args = ["run", "--poll", "30s"]
}

# Without the metrics sidecar, the alerts read nestd's log instead.
module "alerts" {
  source = "../monitoring"
  count  = local.collector ? 0 : 1

  project               = var.project
  notification_channels = var.notification_channels
  subscriptions         = join("|", values(module.base.subscriptions))
  logs = {
    name     = var.name
    resource = var.service ? "cloud_run_revision" : "cloud_run_worker_pool"
    label    = var.service ? "service_name" : "worker_pool_name"
  }

  depends_on = [google_project_service.api]
}

resource "google_project_service" "api" {
  for_each = toset(["cloudscheduler", "logging", "monitoring", "run", "secretmanager"])

  project            = var.project
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

# A secret is the one kind of file that Cloud Run updates under a running instance.
resource "google_secret_manager_secret" "config" {
  project   = var.project
  secret_id = "${var.name}-config"

  replication {
    auto {}
  }

  depends_on = [google_project_service.api]
}

resource "google_secret_manager_secret_version" "config" {
  secret      = google_secret_manager_secret.config.id
  secret_data = file("${path.module}/${local.config_file}")

  # Otherwise "latest" would for a moment be a destroyed version.
  lifecycle {
    create_before_destroy = true
  }
}

resource "google_secret_manager_secret_iam_member" "config" {
  for_each = toset(["daemon", "compact"])

  project   = var.project
  secret_id = google_secret_manager_secret.config.secret_id
  role      = "roles/secretmanager.secretAccessor"
  member    = "serviceAccount:${module.base.service_accounts[each.key]}"
}

resource "google_secret_manager_secret_iam_member" "secrets" {
  for_each = { for pair in setproduct(["daemon", "compact"], distinct(values(var.secrets))) : join("/", pair) => pair }

  project   = var.project
  secret_id = each.value[1]
  role      = "roles/secretmanager.secretAccessor"
  member    = "serviceAccount:${module.base.service_accounts[each.value[0]]}"
}

output "topic" {
  description = "Where producers of the default source publish."
  value       = module.base.topic
}

output "topics" {
  description = "Where producers publish, by source."
  value       = module.base.topics
}

output "state" {
  description = "The config's state, for commands such as nestd flush."
  value       = local.env.NESTD_STATE
}

output "status_page" {
  description = "A service has one. It answers only inside the project's network, and only to holders of roles/run.invoker."
  value       = one(google_cloud_run_v2_service.daemon[*].uri)
}
