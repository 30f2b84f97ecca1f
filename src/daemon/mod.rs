//! The life of a daemon.
