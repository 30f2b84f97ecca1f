# Reports what the provider knows about a build, as the items of one resource.

terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

data "coder_workspace" "me" {}
data "coder_workspace_owner" "me" {}
data "coder_task" "me" {}

data "coder_external_auth" "forge" {
  id       = "My-Forge"
  optional = true
}

data "coder_parameter" "given" {
  name    = "größe 1"
  default = "unused"
}

data "coder_parameter" "unset" {
  name    = "unset"
  default = "the default"
}

resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}

resource "terraform_data" "machine" {
  input = coder_agent.main.id
}

resource "coder_metadata" "report" {
  resource_id = terraform_data.machine.id
  item {
    key = "report"
    value = jsonencode({
      workspace  = data.coder_workspace.me
      owner      = data.coder_workspace_owner.me
      task       = data.coder_task.me
      forge      = data.coder_external_auth.forge.access_token
      parameters = [data.coder_parameter.given.value, data.coder_parameter.unset.value]
    })
    sensitive = true
  }
}
