//! The ledger: which state a build continues from, and what is kept until a client has it.
//!
//! Nothing else touches a recovery record. `docs/state.md` gives the rules in prose.

mod claim;
mod creations;
mod doubts;
mod entry;
mod fault;
mod files;
mod fleet;
mod ledgers;
mod leftovers;
mod listing;
mod record;
mod replicas;
mod rules;
mod settle;
mod store;
#[cfg(test)]
mod tests;
mod upkeep;
mod uploads;

pub use claim::{Begun, Claim, ClaimError, Policy};
pub use creations::CreationLog;
pub use doubts::possibly_existing_warning;
pub use entry::{Apply, Creation, Delivery, Entry, Intent, Outcome, Replaced, Workspace};
pub use fleet::{LeaseLost, Renewal, RenewalTerms};
pub use ledgers::Ledgers;
pub use listing::RecordError;
pub use record::{Part, Record};
pub use rules::{Healing, Retention};
pub use settle::{Ending, Settlement};
pub use upkeep::Upkeep;
