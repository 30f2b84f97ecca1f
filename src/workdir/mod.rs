//! Directories and durable records.
