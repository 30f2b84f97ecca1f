terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

variable "role" {
  type = string
}

variable "cost" {
  type = number
}

variable "running" {
  type = number
}

resource "coder_agent" "leader" {
  count = var.role == "leader" ? 1 : 0
  os    = "linux"
  arch  = "amd64"
}

resource "coder_agent" "worker" {
  count = var.role == "worker" ? 1 : 0
  os    = "linux"
  arch  = "amd64"
}

resource "coder_app" "shell" {
  count    = var.role == "none" ? 0 : 1
  agent_id = one(concat(coder_agent.leader[*].id, coder_agent.worker[*].id))
  slug     = "${var.role}-shell"
  command  = "sh"
}

resource "terraform_data" "vm" {
  count = var.running
  input = concat(coder_agent.leader[*].token, coder_agent.worker[*].token)
}

resource "coder_metadata" "vm" {
  count       = var.running
  resource_id = terraform_data.vm[0].id
  daily_cost  = var.cost
}

output "worker_id" {
  value = one(coder_agent.worker[*].id)
}
