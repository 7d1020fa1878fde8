# The alerts of one deployment that exports no metrics, from the status lines that nestd logs each minute.

variable "logs" {
  description = "The deployment's name, its monitored resource type, and the resource label that holds the name. Null alerts on metrics."
  type        = object({ name = string, resource = string, label = string })
  default     = null
}

locals {
  status_lines = var.logs == null ? "" : "resource.type = \"${var.logs.resource}\" AND resource.labels.${var.logs.label} = \"${var.logs.name}\" AND jsonPayload.message = \"status\""
}

resource "google_monitoring_alert_policy" "log" {
  for_each = { for name, rule in local.rules : name => rule if var.logs != null && can(rule.annotations.log) }

  project               = var.project
  display_name          = "${each.key} (${var.logs.name})"
  combiner              = "OR"
  severity              = upper(each.value.labels.severity)
  notification_channels = var.notification_channels

  conditions {
    display_name = each.value.annotations.summary

    condition_matched_log {
      filter           = "${local.status_lines} AND ${each.value.annotations.log}"
      label_extractors = { pipeline = "EXTRACT(jsonPayload.pipeline)" }
    }
  }

  alert_strategy {
    auto_close = "1800s"
    notification_rate_limit {
      period = "3600s"
    }
  }

  documentation {
    content = each.value.annotations.description
  }
}

resource "google_logging_metric" "status" {
  count = var.logs == null ? 0 : 1

  project = var.project
  name    = "${replace(var.logs.name, "-", "_")}_status"
  filter  = local.status_lines
}

resource "google_monitoring_alert_policy" "silent" {
  count = var.logs == null ? 0 : 1

  project               = var.project
  display_name          = "NestdAbsent (${var.logs.name})"
  combiner              = "OR"
  severity              = "CRITICAL"
  notification_channels = var.notification_channels

  conditions {
    display_name = "nestd has logged no status for ten minutes."

    condition_prometheus_query_language {
      query               = "(sum(increase(logging_googleapis_com:user_${google_logging_metric.status[0].name}{monitored_resource=\"${var.logs.resource}\"}[10m])) or vector(0)) == 0"
      duration            = "300s"
      evaluation_interval = "60s"

      # The metric does not exist until the first line is logged.
      disable_metric_validation = true
    }
  }

  documentation {
    content = local.rules.NestdAbsent.annotations.description
  }
}

output "policies" {
  description = "The names of the alert policies."
  value       = concat(values(google_monitoring_alert_policy.nestd)[*].display_name, values(google_monitoring_alert_policy.log)[*].display_name, google_monitoring_alert_policy.silent[*].display_name)
}
