//! Supervision of processes.
