//! A saved plan: one blob with all that another daemon needs, beside the template, to apply it.

mod blob;
mod files;
#[cfg(test)]
mod tests;

pub use blob::{BlobError, File, NAME, SavedPlan};
pub use files::{Listing, restore};
