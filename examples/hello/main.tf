# A pretend workspace of built-in resources, so that it needs no provider and no network.

variable "name" {
  description = "Who to greet."
  type        = string
  default     = "world"
}

variable "services" {
  description = "What runs on the machine."
  type        = set(string)
  default     = ["editor", "terminal"]
}

resource "terraform_data" "disk" {
  input = "${var.name}-home"
}

resource "terraform_data" "machine" {
  triggers_replace = terraform_data.disk.output

  provisioner "local-exec" {
    command     = "echo \"Hello, $NAME!\""
    environment = { NAME = var.name }
  }
}

resource "terraform_data" "service" {
  for_each = var.services
  input    = "${each.key} on ${terraform_data.machine.id}"
}

output "greeting" {
  value = "Hello, ${var.name}!"
}
