data "coder_parameter" "region" {
  name      = "region"
  default   = "north"
  form_type = "dropdown"
  option {
    name  = "North"
    value = "north"
  }
  option {
    name  = "South"
    value = "south"
  }
}

data "coder_parameter" "disk" {
  name    = "disk"
  type    = "number"
  default = 10
  mutable = true
  validation {
    min       = 0
    max       = 100
    monotonic = "increasing"
  }
}

data "coder_workspace_preset" "large" {
  name       = "Large"
  parameters = { region = "south", disk = 100 }
  prebuilds {
    instances = 2
    expiration_policy {
      ttl = 7200
    }
  }
}

data "coder_workspace_preset" "small" {
  name       = "Small"
  default    = true
  parameters = { disk = 10 }
}
