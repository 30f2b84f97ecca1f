# A small Coder template that reports what it was given as its resource's metadata.
terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

variable "image" {
  type = string
}

variable "zone" {
  default = "north"
}

data "coder_workspace" "me" {}

data "coder_workspace_owner" "me" {}

data "coder_workspace_tags" "pool" {
  tags = { pool = "small" }
}

data "coder_external_auth" "forge" {
  id = "forge"
}

data "coder_parameter" "size" {
  name    = "size"
  default = "small"
  mutable = true
}

data "coder_workspace_preset" "big" {
  name       = "big"
  parameters = { size = "large" }
}

resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}

resource "terraform_data" "disk" {
  triggers_replace = data.coder_parameter.size.value
}

resource "terraform_data" "machine" {
  count = data.coder_workspace.me.start_count
  input = coder_agent.main.token
}

resource "coder_metadata" "machine" {
  count       = data.coder_workspace.me.start_count
  resource_id = terraform_data.machine[0].id
  daily_cost  = 7

  item {
    key = "given"
    value = join(" ", [
      var.image,
      var.zone,
      data.coder_parameter.size.value,
      data.coder_workspace_owner.me.name,
      data.coder_workspace.me.name,
    ])
  }
}
