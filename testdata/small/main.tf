# Seven resources of three providers. Two of them are files in `directory`.

variable "directory" {
  type = string
}

resource "random_pet" "name" {}

resource "random_id" "suffix" {
  byte_length = 4
}

resource "random_password" "login" {
  length = 16
}

resource "null_resource" "machine" {
  triggers = { name = random_pet.name.id }
}

resource "null_resource" "volume" {
  triggers = { name = "${random_pet.name.id}-${random_id.suffix.hex}" }
}

resource "local_file" "hostname" {
  filename = "${var.directory}/hostname"
  content  = null_resource.machine.triggers.name
}

resource "local_file" "fstab" {
  filename = "${var.directory}/fstab"
  content  = null_resource.volume.triggers.name
}
