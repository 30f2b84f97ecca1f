# Machines from one module with for_each. Agent names are unique, so each agent runs on one of them.

terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

data "coder_workspace" "me" {}

module "machine" {
  source = "./machine"
  for_each = {
    "build"             = { role = "worker", cost = 5 }
    "größe \"[0].$${x}" = { role = "leader", cost = 7 }
    "spare"             = { role = "none", cost = 1 }
  }
  role    = each.value.role
  cost    = each.value.cost
  running = data.coder_workspace.me.start_count
}

resource "coder_app" "dashboard" {
  agent_id = module.machine["build"].worker_id
  slug     = "dashboard"
  url      = "http://localhost:9000"
}
