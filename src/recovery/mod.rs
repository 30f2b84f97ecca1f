//! The ledger: which state a build continues from, and what is kept until a client has it.
//!
//! Nothing else touches a recovery record. `docs/state.md` gives the rules in prose.

mod claim;
mod doubts;
mod entry;
mod files;
mod ledgers;
mod leftovers;
mod listing;
mod rules;
mod settle;
mod store;
#[cfg(test)]
mod tests;
mod upkeep;

pub use claim::{Claim, ClaimError, Policy};
pub use doubts::possibly_existing_warning;
pub use entry::{Apply, Creation, Delivery, Entry, Intent, Outcome, Replaced, Workspace};
pub use files::{CreationLog, Record};
pub use ledgers::Ledgers;
pub use listing::RecordError;
pub use rules::{Healing, Retention};
pub use settle::{Ending, Settlement};
pub use upkeep::Upkeep;
