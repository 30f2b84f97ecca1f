# Like most modules of Coder's registry: an app, the script that installs it, and a setting.

terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

variable "agent_id" {
  type = string
}

variable "slug" {
  type = string
}

resource "coder_script" "install" {
  agent_id     = var.agent_id
  display_name = "Install ${var.slug}"
  script       = "echo installing"
  run_on_start = true
}

resource "coder_env" "port" {
  agent_id = var.agent_id
  name     = "${upper(var.slug)}_PORT"
  value    = "8080"
}

resource "coder_app" "this" {
  agent_id   = var.agent_id
  slug       = var.slug
  url        = "http://localhost:8080"
  depends_on = [coder_script.install]
}
