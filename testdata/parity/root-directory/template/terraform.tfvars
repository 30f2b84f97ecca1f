size = "of another root"
