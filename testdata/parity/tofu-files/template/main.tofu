variable "zones" { type = list(string) }
output "from" { value = var.zones }
