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
  region  = "us-central1"
  image   = "nestd:test"
}

run "a_worker_pool_with_a_bucket_by_default" {
  assert {
    condition     = google_cloud_run_v2_worker_pool.daemon[0].scaling[0].manual_instance_count == 1 && length(google_cloud_run_v2_service.daemon) == 0
    error_message = "One worker pool instance must run, and nothing else."
  }
  assert {
    condition     = google_cloud_run_v2_worker_pool.daemon[0].template[0].containers[*].resources[0].limits == tolist([tomap({ cpu = "1", memory = "1Gi" })])
    error_message = "nestd plan prices one container with 1 vCPU and 1 GiB."
  }
  assert {
    condition     = output.state == "gs://acme-prod-nestd-state/nestd" && contains(module.alerts[0].policies, "NestdEventsOverdue (nestd)")
    error_message = "The state must be in the bucket, and alerts must not need a sidecar."
  }
}

run "both_identities_get_a_secret" {
  variables {
    secrets = { NESTD_HASH_KEY = "hash-key" }
  }
  assert {
    condition     = keys(google_secret_manager_secret_iam_member.secrets) == ["compact/hash-key", "daemon/hash-key"] && contains(google_cloud_run_v2_job.compact.template[0].template[0].containers[0].env[*].name, "NESTD_HASH_KEY")
    error_message = "Every command that reads the config needs its hash key."
  }
}

run "no_bucket_no_state" {
  variables {
    bucket = false
  }
  assert {
    condition     = output.state == "none" && local.memory_gib == 2
    error_message = "Without a bucket, memory holds the windows."
  }
}

run "a_service_is_always_on_and_internal" {
  variables {
    service = true
  }
  assert {
    condition     = google_cloud_run_v2_service.daemon[0].scaling[0].min_instance_count == 1
    error_message = "An instance must always run."
  }
  assert {
    condition     = [for c in google_cloud_run_v2_service.daemon[0].template[0].containers : c.resources[0].cpu_idle] == [false, false]
    error_message = "nestd and its collector need CPU between requests."
  }
  assert {
    condition     = google_cloud_run_v2_service.daemon[0].ingress == "INGRESS_TRAFFIC_INTERNAL_ONLY"
    error_message = "The status page must not face the internet."
  }
  assert {
    condition     = alltrue([for name in regexall("\\$\\{(\\w+)", file("nestd.yaml")) : contains(keys(local.env), name[0])])
    error_message = "nestd.yaml expands a variable that the service does not set."
  }
}

run "no_collector_no_project_roles" {
  variables {
    service         = true
    collector_image = null
  }
  assert {
    condition     = length(google_cloud_run_v2_service.daemon[0].template[0].containers) == 1 && length(google_project_iam_member.collector) == 0
    error_message = "The collector's roles must go with it."
  }
}

run "never_scales_to_zero" {
  command = plan
  variables {
    instances = 0
  }
  expect_failures = [var.instances]
}
