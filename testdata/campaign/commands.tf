# Leaves a process behind, in a session of its own.
resource "terraform_data" "command" {
  triggers_replace = local_file.first.id

  provisioner "local-exec" {
    command = "setsid sleep 600 >/dev/null 2>&1 & sleep 0.2"
  }
}
