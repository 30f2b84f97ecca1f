//! Works for a Coder deployment as an external provisioner.
