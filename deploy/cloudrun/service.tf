# The alternative to the worker pool. It costs more, and has a status page and a sidecar for metrics.
resource "google_cloud_run_v2_service" "daemon" {
  count = var.service ? 1 : 0

  project  = var.project
  location = var.region
  name     = var.name
  ingress  = "INGRESS_TRAFFIC_INTERNAL_ONLY"

  deletion_protection = false # its instances hold nothing that is not in the bucket or in Pub/Sub

  scaling {
    min_instance_count = var.instances
  }

  template {
    service_account       = module.base.service_accounts.daemon
    execution_environment = "EXECUTION_ENVIRONMENT_GEN2"

    scaling {
      max_instance_count = var.instances
    }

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

      ports {
        container_port = 8080
      }

      resources {
        limits   = { cpu = "1", memory = "${local.memory_gib}Gi" }
        cpu_idle = false # nestd works between requests
      }

      # Not /ready: an instance must be able to start during an outage.
      startup_probe {
        period_seconds    = 2
        failure_threshold = 60
        http_get {
          path = "/health"
        }
      }

      liveness_probe {
        period_seconds    = 20
        timeout_seconds   = 5
        failure_threshold = 3
        http_get {
          path = "/health"
        }
      }

      volume_mounts {
        name       = "config"
        mount_path = local.config_dir
      }
    }

    # By default it scrapes /metrics on port 8080.
    dynamic "containers" {
      for_each = compact([var.collector_image])
      content {
        name       = "collector"
        image      = containers.value
        depends_on = ["nestd"]

        resources {
          limits   = { cpu = "1", memory = "512Mi" }
          cpu_idle = false
        }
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
    google_project_iam_member.collector,
    google_secret_manager_secret_iam_member.config,
    google_secret_manager_secret_iam_member.secrets,
    google_secret_manager_secret_version.config,
  ]
}

# A sidecar shares its service's identity.
resource "google_project_iam_member" "collector" {
  for_each = toset(local.collector ? ["roles/logging.logWriter", "roles/monitoring.metricWriter"] : [])

  project = var.project
  role    = each.key
  member  = "serviceAccount:${module.base.service_accounts.daemon}"
}
