//! What a control plane does every day: its own roots and credentials, plan now and apply later.

mod client;
mod credentials;
mod descriptions;
mod errors;
mod outputs;
mod places;
mod saved_plans;
mod speculative;
mod stale_plans;
