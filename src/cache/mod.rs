//! Providers and prepared templates.
