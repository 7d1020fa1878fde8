variable "project" {
  description = "The Google Cloud project's id."
  type        = string
}

variable "region" {
  description = "Where nestd runs."
  type        = string
}

variable "image" {
  description = "The image built from the repository's Dockerfile."
  type        = string
}

variable "name" {
  description = "Names every resource but the dataset."
  type        = string
  default     = "nestd"
}

variable "sources" {
  description = "The subscriptions that pipelines read, as in ../terraform. Null creates one topic and one subscription."
  type        = map(map(string))
  default     = null
}

variable "dataset" {
  description = "The BigQuery dataset. nestd can read and write every table in it."
  type        = string
  default     = "nestd"
}

variable "existing_dataset" {
  description = "Whether the dataset exists already."
  type        = bool
  default     = false
}

variable "bucket" {
  description = "Whether to create a bucket for the state. Without any bucket the state is none."
  type        = bool
  default     = true
}

variable "existing_bucket" {
  description = "The name of a bucket to keep the state in instead. nestd can read and delete every object in it."
  type        = string
  default     = null
}

variable "secrets" {
  description = "Environment variables to set from existing secrets, such as { NESTD_HASH_KEY = \"my-secret\" }."
  type        = map(string)
  default     = {}
}

variable "service" {
  description = "Whether to run a service, which has a status page and metrics, instead of a worker pool."
  type        = bool
  default     = false
}

variable "notification_channels" {
  description = "Whom the alerts tell, as projects/PROJECT/notificationChannels/ID. A service with the sidecar takes its alerts from ../monitoring instead."
  type        = list(string)
  default     = []
}

variable "location" {
  description = "The dataset's region or multi-region. Null means the same as region."
  type        = string
  default     = null
}

variable "publishers" {
  description = "Who may publish events, as IAM members such as serviceAccount:EMAIL."
  type        = set(string)
  default     = []
}

variable "instances" {
  description = "How many instances run. With a bucket one writes and the others stand by. Without one, each may write its own row for an entity and day."
  type        = number
  default     = 1

  validation {
    condition     = var.instances >= 1
    error_message = "Use at least 1: a backlog starts no Cloud Run instance."
  }
}

variable "memory_gib" {
  description = "Each instance's memory. Null means 1 with a bucket, and 2 without, where memory holds the open windows."
  type        = number
  default     = null

  validation {
    condition     = contains([1, 2, 3, 4], coalesce(var.memory_gib, 1))
    error_message = "Use 1 to 4: Cloud Run gives one CPU no more."
  }
}

variable "collector_image" {
  description = "A service's sidecar, which sends /metrics to Cloud Monitoring. Null leaves it out."
  type        = string
  default     = "us-docker.pkg.dev/cloud-ops-agents-artifacts/cloud-run-gmp-sidecar/cloud-run-gmp-sidecar:1.2.0"
}

variable "compact_schedule" {
  description = "When to compact, as a cron line in UTC. Choose a time after your pipelines' days have closed."
  type        = string
  default     = "0 10 * * *"
}
