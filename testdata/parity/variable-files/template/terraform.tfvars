last = "own"
