# A workspace of the usual shape: a disk that stays, and machines that exist while it is started.

terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

data "coder_workspace" "me" {}

resource "coder_agent" "main" {
  os             = "linux"
  arch           = "amd64"
  startup_script = "echo hello"
  env            = { REGION = data.coder_parameter.region.value }
}

resource "coder_agent" "database" {
  os   = "linux"
  arch = "arm64"
}

resource "terraform_data" "home" {
  input = data.coder_parameter.disk.value
}

resource "terraform_data" "database" {
  count = data.coder_workspace.me.start_count
  input = coder_agent.database.token
}

resource "terraform_data" "machine" {
  count = data.coder_workspace.me.start_count
  input = [coder_agent.main.token, terraform_data.home.id, terraform_data.database[0].id]
}

resource "coder_metadata" "home" {
  resource_id = terraform_data.home.id
  daily_cost  = 3
  item {
    key   = "size"
    value = data.coder_parameter.disk.value
  }
}

# The machine depends on both agents, so the graph has no edge from this module to either.
module "editor" {
  source     = "./editor"
  count      = data.coder_workspace.me.start_count
  agent_id   = coder_agent.main.id
  slug       = "editor"
  depends_on = [terraform_data.machine]
}

locals {
  database_agent = coder_agent.database.id
}

module "console" {
  source   = "./editor"
  count    = data.coder_workspace.me.start_count
  agent_id = local.database_agent
  slug     = "console"
}

resource "coder_devcontainer" "project" {
  for_each         = toset(["api", "web"])
  agent_id         = coder_agent.main.id
  workspace_folder = "/src/${each.key}"
}

resource "coder_app" "preview" {
  for_each = coder_devcontainer.project
  agent_id = each.value.subagent_id
  slug     = "preview-${each.key}"
  url      = "http://localhost:3000"
}
