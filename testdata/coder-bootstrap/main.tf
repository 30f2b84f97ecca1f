# Reports the init_script of an agent on each platform, as the items of one resource.

terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

# These agents would be duplicates of one name if they were instances of one block.
resource "coder_agent" "linux-amd64" {
  os   = "linux"
  arch = "amd64"
}

resource "coder_agent" "linux-arm64" {
  os   = "linux"
  arch = "arm64"
}

resource "coder_agent" "linux-armv7" {
  os   = "linux"
  arch = "armv7"
}

resource "coder_agent" "darwin-amd64" {
  os   = "darwin"
  arch = "amd64"
}

resource "coder_agent" "darwin-arm64" {
  os   = "darwin"
  arch = "arm64"
}

resource "coder_agent" "windows-amd64" {
  os   = "windows"
  arch = "amd64"
}

resource "coder_agent" "windows-arm64" {
  os   = "windows"
  arch = "arm64"
}

resource "terraform_data" "scripts" {}

resource "coder_metadata" "scripts" {
  resource_id = terraform_data.scripts.id
  dynamic "item" {
    for_each = [
      coder_agent.linux-amd64, coder_agent.linux-arm64, coder_agent.linux-armv7,
      coder_agent.darwin-amd64, coder_agent.darwin-arm64,
      coder_agent.windows-amd64, coder_agent.windows-arm64,
    ]
    content {
      key   = "${item.value.os}-${item.value.arch}"
      value = item.value.init_script
    }
  }
}
