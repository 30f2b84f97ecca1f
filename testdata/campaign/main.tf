# Four machines in three waves. Each machine is a file whose name is new at every creation, so one
# that is created twice, or forgotten, stays on disk to be found. The name begins with its address.

variable "directory" {
  type = string
}

# A new generation replaces everything.
variable "generation" {
  type = string
}

variable "pause" {
  type = string
}

resource "local_file" "first" {
  filename = "${var.directory}/local_file.first@${uuid()}"
  content  = var.generation

  lifecycle {
    ignore_changes = [filename]
  }
}

resource "time_sleep" "early" {
  create_duration  = var.pause
  destroy_duration = var.pause
  triggers         = { after = local_file.first.id }
}

resource "local_file" "middle" {
  count    = 2
  filename = "${var.directory}/local_file.middle[${count.index}]@${uuid()}"
  content  = time_sleep.early.triggers.after

  lifecycle {
    ignore_changes = [filename]
  }
}

resource "time_sleep" "late" {
  create_duration  = var.pause
  destroy_duration = var.pause
  triggers         = { after = join("", local_file.middle[*].id) }
}

resource "local_file" "last" {
  filename = "${var.directory}/local_file.last@${uuid()}"
  content  = time_sleep.late.triggers.after

  lifecycle {
    ignore_changes = [filename]
  }
}
