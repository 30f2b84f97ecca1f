//! The client's flags for everyday work: roots, settings, plan options, saved plans and outputs.

mod older_daemon;
mod plans;
mod settings;
