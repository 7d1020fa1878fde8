# A worker pool is Cloud Run's cheapest way to keep a CPU on. It has no address, so it has no status page.
resource "google_cloud_run_v2_worker_pool" "daemon" {
  count = var.service ? 0 : 1

  project  = var.project
  location = var.region
  name     = var.name

  deletion_protection = false # its instances hold nothing that is not in the bucket or in Pub/Sub

  scaling {
    manual_instance_count = var.instances
  }

  template {
    service_account = module.base.service_accounts.daemon

    containers {
      name  = "nestd"
      image = var.image
      args  = local.daemon_args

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
        for_each = local.daemon_env
        content {
          name  = env.key
          value = env.value
        }
      }

      resources {
        limits = { cpu = "1", memory = "${local.memory_gib}Gi" }
      }

      # Not /ready: an instance must be able to start during an outage.
      startup_probe {
        period_seconds    = 2
        failure_threshold = 60
        http_get {
          path = "/health"
          port = 8080
        }
      }

      liveness_probe {
        period_seconds    = 20
        timeout_seconds   = 5
        failure_threshold = 3
        http_get {
          path = "/health"
          port = 8080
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

  depends_on = [
    google_secret_manager_secret_iam_member.config,
    google_secret_manager_secret_iam_member.secrets,
    google_secret_manager_secret_version.config,
  ]
}
