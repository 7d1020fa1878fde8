resource "google_cloud_run_v2_job" "compact" {
  project  = var.project
  location = var.region
  name     = "${var.name}-compact"

  deletion_protection = false

  template {
    template {
      service_account = module.base.service_accounts.compact
      timeout         = "7200s"
      max_retries     = 2

      containers {
        image = var.image
        args  = ["compact"]

        dynamic "env" {
          for_each = var.secrets
          content {
            name = env.key
            value_source {
              secret_key_ref {
                secret  = env.value
                version = "latest"
              }
            }
          }
        }

        dynamic "env" {
          for_each = local.env
          content {
            name  = env.key
            value = env.value
          }
        }

        volume_mounts {
          name       = "config"
          mount_path = local.config_dir
        }
      }

      volumes {
        name = "config"
        secret {
          secret = google_secret_manager_secret.config.secret_id
          items {
            path    = local.config_file
            version = "latest"
          }
        }
      }
    }
  }

  depends_on = [
    google_secret_manager_secret_iam_member.config,
    google_secret_manager_secret_iam_member.secrets,
    google_secret_manager_secret_version.config,
  ]
}

resource "google_service_account" "scheduler" {
  project      = var.project
  account_id   = "${var.name}-scheduler"
  display_name = "${var.name} scheduler"

  depends_on = [module.base] # which enables the IAM API
}

resource "google_cloud_run_v2_job_iam_member" "scheduler" {
  project  = var.project
  location = var.region
  name     = google_cloud_run_v2_job.compact.name
  role     = "roles/run.invoker"
  member   = google_service_account.scheduler.member
}

resource "google_cloud_scheduler_job" "compact" {
  project   = var.project
  region    = var.region
  name      = google_cloud_run_v2_job.compact.name
  schedule  = var.compact_schedule
  time_zone = "Etc/UTC"

  retry_config {
    retry_count = 3
  }

  http_target {
    http_method = "POST"
    uri         = "https://run.googleapis.com/v2/projects/${var.project}/locations/${var.region}/jobs/${google_cloud_run_v2_job.compact.name}:run"

    oauth_token {
      service_account_email = google_service_account.scheduler.email
    }
  }
}
