nothing    = null
list       = [1, "two", { three = true }]
big        = 123456789012345678901234567890.5
computed   = 1 / 3
last       = "first"
flag       = "first"
undeclared = 1
