variable "zones" { type = list(string) }
resource "terraform_data" "native" { input = var.zones }
