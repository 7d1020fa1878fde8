# alerts.yaml as Cloud Monitoring policies. Apply it once per project: they cover every nestd in it that exports metrics.

variable "project" {
  description = "The id of the project that receives the metrics."
  type        = string
}

variable "notification_channels" {
  description = "Whom to tell, as projects/PROJECT/notificationChannels/ID."
  type        = list(string)
}

variable "subscriptions" {
  description = "A regular expression for the names of nestd's subscriptions."
  type        = string
  default     = "nestd.*"
}

locals {
  rules = { for rule in yamldecode(file("${path.module}/alerts.yaml")).groups[0].rules : rule.alert => rule }
}

resource "google_monitoring_alert_policy" "nestd" {
  # Pub/Sub's own metric needs no collector.
  for_each = { for name, rule in local.rules : name => rule if var.logs == null || name == "NestdMessagesWaiting" }

  project               = var.project
  display_name          = each.key
  combiner              = "OR"
  severity              = upper(each.value.labels.severity)
  notification_channels = var.notification_channels

  conditions {
    display_name = each.value.annotations.summary

    condition_prometheus_query_language {
      query               = replace(each.value.expr, "subscription_id=~\"nestd.*\"", "subscription_id=~\"${var.subscriptions}\"")
      duration            = "${trimsuffix(each.value.for, "m") * 60}s"
      evaluation_interval = "60s"

      # nestd_unmapped_fields_total does not exist until something is counted.
      disable_metric_validation = true
    }
  }

  documentation {
    content = each.value.annotations.description
  }
}
