# 2,000 resources.

resource "null_resource" "node" {
  count    = 2000
  triggers = { index = count.index }
}
