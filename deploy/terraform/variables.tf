variable "project" {
  description = "The Google Cloud project's id."
  type        = string
}

variable "name" {
  description = "Names the topic, subscription, service accounts and roles."
  type        = string
  default     = "nestd"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{1,18}[a-z0-9]$", var.name))
    error_message = "Use 3 to 20 lower-case letters, digits and hyphens, from a letter to a letter or digit."
  }
}

variable "sources" {
  description = "The subscriptions that pipelines read. For each, what is not named here is created."
  type = map(object({
    topic        = optional(string)           # an existing one, as projects/PROJECT/topics/NAME
    subscription = optional(string)           # the name of an existing pull subscription in this project
    schema       = optional(string)           # the topic's, as projects/PROJECT/schemas/NAME
    encoding     = optional(string, "BINARY") # or JSON; for a topic that is created with a schema
  }))
  default  = { default = {} }
  nullable = false

  validation {
    condition     = length(var.sources) > 0 && alltrue([for key in keys(var.sources) : can(regex("^[a-z][a-z0-9-]*$", key))])
    error_message = "Give at least one source, and name each with lower-case letters, digits and hyphens."
  }
  validation {
    condition     = alltrue([for source in values(var.sources) : source.schema == null || source.subscription == null || source.topic != null])
    error_message = "An existing subscription with a schema needs its topic too, so that nestd may ask the topic for the schema."
  }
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

variable "location" {
  description = "The dataset's region or multi-region."
  type        = string
  default     = "US"
}

variable "disk" {
  description = "Whether nestd keeps its state on a disk, unless it has a bucket. False goes with state: none."
  type        = bool
  default     = true
}

variable "bucket" {
  description = "Whether to create a bucket for nestd's state."
  type        = bool
  default     = false
}

variable "existing_bucket" {
  description = "The name of a bucket to keep the state in instead. nestd can read and delete every object in it."
  type        = string
  default     = null
}

variable "region" {
  description = "The bucket's region. Choose the one where nestd runs, since transfer within a region is free."
  type        = string
  default     = "us-central1"
}

variable "retention_days" {
  description = "How long the subscription keeps messages, which bounds the backlog. It must exceed the window's max_age, 26h by default. With a disk, each day is billed."
  type        = number
  default     = 7

  validation {
    condition     = contains(range(2, 32), var.retention_days)
    error_message = "Use a whole number from 2 to 31."
  }
}

variable "publishers" {
  description = "Who may publish events, as IAM members such as serviceAccount:EMAIL."
  type        = set(string)
  default     = []
}

variable "gke_namespace" {
  description = "The Kubernetes namespace whose pods may act as the service accounts. Null outside GKE."
  type        = string
  default     = null
}
