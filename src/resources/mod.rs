//! Turns a plan or a state into Coder's resources.
