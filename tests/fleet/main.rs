//! Replicas on separate data directories, with real engines, PostgreSQL, HAProxy and PgBouncer.
//!
//! `scripts/tools haproxy pgbouncer postgres` finds those.

#[path = "../support/mod.rs"]
mod support;

mod harness;
mod joining;
mod losses;
mod runs;
mod sharing;
