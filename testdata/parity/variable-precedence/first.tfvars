d = "first"
e = "first"
